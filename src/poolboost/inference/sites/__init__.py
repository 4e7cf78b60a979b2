"""A normal effect for each site, integrated out of the likelihood. See docs/site-effects.md."""
