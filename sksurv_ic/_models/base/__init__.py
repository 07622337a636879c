"""The base classes of the estimators.

There are three, and each adds to the one before:

- `SurvivalEstimator` reads the data, and turns fitted curves into predictions and scores.
- `IntervalEstimator` adds confidence intervals for those predictions.
- `RegressionEstimator` adds coefficients, with their table and their tests.

An estimator tells them which options are in force by returning a `Specification`. The folder
`penalty` has the elastic net, which regressions of several families take.
"""
