"""Installs old releases afresh, imports them, and records the limits without which that fails."""
