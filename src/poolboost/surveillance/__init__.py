"""Dated pooled tests, week by week: rates, abundance, comparisons and forecasts."""
