"""From files to tests and covariates. No other part reads a table from a file."""
