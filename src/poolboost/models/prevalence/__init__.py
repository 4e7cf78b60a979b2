"""Prevalence, overall or by group."""
