import subprocess
import sys

from ouzel.memory.process import peak_resident_bytes, release_free_memory, resident_bytes


def test_resident_memory_is_in_bytes_and_under_its_peak():
    release_free_memory()
    assert 1 << 20 < resident_bytes() <= peak_resident_bytes()


def test_the_peak_is_not_inherited_from_the_parent():
    script = "from ouzel.memory.process import *; print(peak_resident_bytes() - resident_bytes())"
    assert int(subprocess.check_output([sys.executable, "-c", script])) < 4 << 20
