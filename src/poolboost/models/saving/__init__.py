"""Models as JSON files, and back."""
