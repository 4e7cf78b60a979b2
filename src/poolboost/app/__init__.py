"""The browser page: a second face on the workflows, which holds no statistics."""
