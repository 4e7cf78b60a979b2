"""The command line: options in, a library call, text out."""
