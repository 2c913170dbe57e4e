"""Reads a repository. Nothing in it is ever executed."""
