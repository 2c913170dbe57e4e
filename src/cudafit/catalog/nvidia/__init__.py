"""NVIDIA's GPUs, drivers, toolkits and libraries."""
