"""Log-likelihoods with their gradients and Hessians, from arrays."""
