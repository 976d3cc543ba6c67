"""`ouzel doctor`, `bench` and `plan`, and the probes with which they measure a machine."""
