"""What every model shares: the sample, the likelihood, the fit and inference."""
