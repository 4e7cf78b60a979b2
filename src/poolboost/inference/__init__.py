"""Maximum likelihood, limits and design effects, for any model of the risks."""
