"""The Bayesian mixture of generalized exponentials."""
