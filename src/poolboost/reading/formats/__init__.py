"""From a file of any accepted format to a table of cells."""
