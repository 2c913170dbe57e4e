"""Chooses what to install or change. Every objection to a choice comes from the rules."""
