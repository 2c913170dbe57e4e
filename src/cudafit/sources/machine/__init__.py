"""Reads the machine: its GPUs, driver, system and compilers."""
