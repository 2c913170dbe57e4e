"""Readers record what they saw and where. They never judge."""
