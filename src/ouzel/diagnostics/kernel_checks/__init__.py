"""Compares the native kernels with their definitions in NumPy, on the user's own CPU or GPU."""
