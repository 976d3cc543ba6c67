"""Performance cores on macOS and Windows, against stand-ins that lay out answers as C does."""

import ctypes
from ctypes import c_uint8, c_uint16, c_uint32, c_uint64
from types import SimpleNamespace

import psutil
import pytest

from ouzel.memory import cores


def packed(*fields):
    """The bytes of a C struct with these values."""
    layout = [(f"field{index}", type(field)) for index, field in enumerate(fields)]
    return bytes(type("Struct", (ctypes.Structure,), {"_fields_": layout})(*fields))


def test_a_mac_uses_its_fastest_level_of_cores_if_it_has_levels(monkeypatch):
    def sysctlbyname(name, value, *_):
        value.raw = bytes(c_uint32(numbers.get(name, 0)))

    numbers = {}
    monkeypatch.setattr(cores, "sys", SimpleNamespace(platform="darwin"))
    monkeypatch.setattr(ctypes, "CDLL", lambda _: SimpleNamespace(sysctlbyname=sysctlbyname))
    monkeypatch.setattr(psutil, "cpu_count", lambda logical=True: 20 if logical else 10)
    assert (cores.performance_cores(), len(cores.allowed_cpus())) == (10, 20)
    numbers[b"hw.perflevel0.physicalcpu"] = 8
    assert cores.performance_cores() == 8


@pytest.mark.parametrize(
    ("allowed", "count"), [(range(8), 2), ([1, 4, 5, 6, 7], 1), ([4, 5, 6], 3)]
)
def test_windows_uses_the_fastest_class_in_its_mask_and_one_group(allowed, count):
    def core(speed, mask, group=0):
        head = [c_uint32(0), c_uint32(48), c_uint8(), c_uint8(speed), (c_uint8 * 20)(), c_uint16(1)]
        return packed(*head, c_uint64(mask), c_uint16(group), (c_uint16 * 3)())

    records = [core(1, 0b11), core(1, 0b1100), *(core(0, 1 << cpu) for cpu in range(4, 8))]
    records.append(core(1, 0b11, group=1))

    def ask(_relation, answer, size):
        answer.raw = b"".join(records)
        size.contents.value = 48 * len(records)
        return True

    kernel = SimpleNamespace(GetLogicalProcessorInformationEx=ask)
    assert cores._windows_cores(kernel, set(allowed)) == count
