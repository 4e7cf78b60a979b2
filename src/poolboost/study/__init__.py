"""Protocols, grouping, simulation and planning."""
