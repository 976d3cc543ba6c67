"""What this machine gives Ouzel, whether the kernels are right on it, and what to change."""
