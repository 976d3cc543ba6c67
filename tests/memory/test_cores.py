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


@pytest.mark.parametrize(
    ("levels", "count"),
    [
        pytest.param([], 10, id="macOS 11"),
        pytest.param([(b"Standard", 6)], 6, id="Intel"),
        pytest.param([(b"Performance", 8), (b"Efficiency", 2)], 8, id="M1 Max"),
        pytest.param([(b"Super", 4), (b"Efficiency", 6)], 4, id="M5"),
        pytest.param([(b"Super", 5), (b"Performance", 10)], 15, id="M5 Pro"),
        pytest.param([(b"Super", 2), (b"Performance", 4), (b"Efficiency", 6)], 6, id="three"),
        pytest.param([(None, 8), (None, 2)], 8, id="macOS 12"),
    ],
)
def test_a_mac_uses_every_level_of_cores_but_the_efficient_one(monkeypatch, levels, count):
    def sysctlbyname(name, value, room, *_):
        if name not in values or len(values[name]) > room.contents.value:
            return -1
        value.raw = values[name]
        return 0

    values = {b"hw.nperflevels": bytes(c_uint32(len(levels)))} if levels else {}
    for index, (name, physical) in enumerate(levels):
        values[b"hw.perflevel%d.physicalcpu" % index] = bytes(c_uint32(physical))
        if name:
            values[b"hw.perflevel%d.name" % index] = name + b"\0"
    monkeypatch.setattr(cores, "sys", SimpleNamespace(platform="darwin"))
    monkeypatch.setattr(ctypes, "CDLL", lambda _: SimpleNamespace(sysctlbyname=sysctlbyname))
    monkeypatch.setattr(psutil, "cpu_count", lambda logical=True: 20 if logical else 10)
    assert (cores.performance_cores(), len(cores.allowed_cpus())) == (count, 20)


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
