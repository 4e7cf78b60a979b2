"""The rules that keep individuals out of models, reports and notes. See docs/privacy.md."""
