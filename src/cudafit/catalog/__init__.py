"""What is known about GPUs, drivers, libraries and packages. docs/development/catalog.md describes it."""
