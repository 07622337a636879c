"""The mixture cure model, for a population in which some subjects never have the event.

It follows the thesis "Regression analysis of interval-censored data and doubly-censored data".

- `model` gives the curves and the derivatives of the likelihood's terms.
- `problem` adds the priors and the starting values, and `rates` the Newton steps.
- `origins` estimates when doubly censored rows began, and `imputation` draws from that estimate.
- `plateau` judges whether follow-up is long enough to show a cured group.
- `fit` joins those steps, and `strata` does so for several strata.
- `estimator` is the public class.
"""
