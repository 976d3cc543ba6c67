"""Checks the kernels that OUZEL_KERNELS names: a line for each check, with its name and verdict."""

from ouzel.engine.checking import kernel_checks

with kernel_checks() as checks:
    for check in checks:
        print(check.name, end="\t", flush=True)  # first, so that a crash tells where it happened
        print("agrees" if check.agrees() else "differs", flush=True)
