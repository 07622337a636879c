"""Parametric baselines that extend a simpler family by a shape parameter of either sign.

The Gompertz family extends the exponential, and the generalized gamma extends the Weibull, the
gamma and the log-normal. Neither is one fixed distribution of a standardised log time, as the
families in `smooth` are.

- `fitter` starts from the simpler fits, and deals with a shape that has no finite maximum.
- `baseline` says what a family must supply, and passes its derivatives to the likelihood.
- `gompertz` and `generalized_gamma` are the two families.
- `log_gamma` evaluates the standard form of the generalized gamma, through Q = 0 and in the tails.
"""
