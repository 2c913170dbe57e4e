"""Runs installers and writes files. This happens only when the user asks for it."""
