"""Boosting, regression, prevalence and the model file."""
