"""The speed of the CUDA back end, with twins."""
