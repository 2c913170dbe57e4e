"""Each module has a rule's check, and its problems with their wording.

Rules are pure: they touch no file, process, variable or clock. `evaluate` lists and runs them.
"""
