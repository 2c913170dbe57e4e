"""Reads an installed Python environment."""
