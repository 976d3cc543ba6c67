"""A line for each check, with its name and verdict.

It checks the kernels that OUZEL_KERNELS names, or with the argument `cuda` those of the GPU.
"""

import sys

from ouzel.backends.cuda import NoGpuError, find_gpu
from ouzel.diagnostics.kernel_checks import NO_GPU_STATUS, kernel_checks

try:
    with kernel_checks(find_gpu() if sys.argv[1:] == ["cuda"] else None) as checks:
        for check in checks:
            print(check.name, end="\t", flush=True)  # first, so that a crash tells its place
            print("agrees" if check.agrees() else "differs", flush=True)
except NoGpuError as error:
    print(error, file=sys.stderr)
    sys.exit(NO_GPU_STATUS)
