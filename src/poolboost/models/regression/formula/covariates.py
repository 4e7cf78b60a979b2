"""Until prevalence takes its levels from `poolboost.data.covariates`."""

from poolboost.models.regression.formula.expressions import Labels

labels_of = Labels.of
