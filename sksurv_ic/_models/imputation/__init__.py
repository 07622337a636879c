"""Multiple imputation of missing features, around any estimator that has coefficients.

- `estimator` is the public class.
- `variables` finds the columns of X that the model uses, and describes each by a few bins.
- `feature_model` gives the chance of each bin of one column, given the other columns.
- `sampler` draws the missing values of the training rows, given their outcomes too.
- `training` runs that sampler, and fits the estimator to each completed data set.
- `new_rows` fills in the rows to predict for, from their other features alone.
- `pooling` applies Rubin's rules to tables, tests and intervals.
- `predictions` makes the methods that pool the fits' predictions.
"""
