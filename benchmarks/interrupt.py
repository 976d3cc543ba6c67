"""The time from Ctrl-C to the end of `ouzel run`, while it loads and in a prompt of 16,000 tokens.

python -m benchmarks.interrupt
"""

import signal
import subprocess
import sys
import time

from benchmarks import granite, targets

TARGET_SECONDS = 1.0


def stopping_seconds(budget: str, after_seconds: float) -> float:
    run = ["ouzel", "run", granite.HUB_ID, granite.SAMPLE * 30, "--memory", budget]
    with subprocess.Popen(
        [sys.executable, "-m", *run], stdin=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ) as process:
        time.sleep(after_seconds)
        began = time.perf_counter()
        process.send_signal(signal.SIGINT)
        assert process.wait() == 130
        return time.perf_counter() - began


def main() -> None:
    slowest = max(stopping_seconds(size, wait) for size in ("1GiB", "6GiB") for wait in (1.5, 4, 9))
    result = targets.verdict(slowest < TARGET_SECONDS)
    print(f"Ctrl-C, slowest of 6: {slowest:.2f} s  target {TARGET_SECONDS} {result}")
    targets.finish()


if __name__ == "__main__":
    main()
