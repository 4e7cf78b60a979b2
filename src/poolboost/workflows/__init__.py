"""One function for each job: settings in, results out."""
