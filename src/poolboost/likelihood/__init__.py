"""The likelihood of pooled tests. Arrays in, arrays out; it knows no model and no file."""
