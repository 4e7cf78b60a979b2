"""From a file or frame to named columns of numbers, dates and labels."""
