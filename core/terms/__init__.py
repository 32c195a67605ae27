"""Sums of kernels whose settings marginal likelihood chooses. The default model is an average of such fits."""
