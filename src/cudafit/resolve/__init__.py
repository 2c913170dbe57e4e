"""Chooses what to install or change, and puts each choice to the rules. Like them, it is pure."""
