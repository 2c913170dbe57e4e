"""Scripts for the interpreter under examination, which may be Python 2.7 and has no cudafit.

`probe_main.py` is the one that is run. It loads `probe_driver.py`, or the `probe.py` in a package's
folder of the catalog. Each has a class `Engine`, which imports the package when it is created, and
whose methods take and return nested lists. They know no right answers.
"""
