"""The one declaration of each job's settings. It loads no NumPy, so that help answers at once."""
