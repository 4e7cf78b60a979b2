"""What the additive and the boosted models share: their training data and fitted terms."""
