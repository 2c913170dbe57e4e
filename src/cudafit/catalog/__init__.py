"""What is known about GPUs, drivers, libraries and packages; see docs/development/catalog.md."""
