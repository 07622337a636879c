"""The option ``alpha``: an elastic net on the user's coefficients.

option         the parameters that ask for a penalty, and the whitening that suits it
columns        the whitened columns, and the slope of the log-likelihood in each
working_set    the fit at one strength
strength       the range of useful strengths, and the choice among them by cross-validation
"""
