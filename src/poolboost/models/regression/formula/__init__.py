"""From covariates or a formula to a model matrix, without running any text as code."""
