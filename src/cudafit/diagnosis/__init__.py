"""Ranks the known messages of a log against what the rules concluded."""
