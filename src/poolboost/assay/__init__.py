"""Sensitivity and specificity: stated, by pool size, validated or estimated."""
