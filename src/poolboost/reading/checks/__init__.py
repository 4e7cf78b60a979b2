"""Checks for files that could be read in two ways. Each may ask; none changes the reading."""
