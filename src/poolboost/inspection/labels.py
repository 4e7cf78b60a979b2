"""Values in the tables of results that plots recognise. Importing them loads no model."""

CONSTANT, LINEAR, FITTED = "constant", "linear", "this model"
UNCONFIRMED, OVERTURNED = "positive, then all negative", "negative, then a positive"
SEPARATED = 14.0
"""Log-odds this large come from a level whose results all agree."""
