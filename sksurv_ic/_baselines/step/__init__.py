"""Step functions: the nonparametric maximum-likelihood estimate (NPMLE)."""
