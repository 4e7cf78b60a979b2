"""Pooled tests, covariates, and the rules on what may be disclosed of them."""
