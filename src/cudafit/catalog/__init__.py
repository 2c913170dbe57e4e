"""What is known about GPUs, drivers, libraries and packages. docs/catalog.md describes it."""
