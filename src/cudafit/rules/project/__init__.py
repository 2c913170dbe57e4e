"""The rules for a repository. Each takes the environment and its project."""
