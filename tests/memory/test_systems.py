"""The macOS and Windows modules, against stand-ins that lay out their answers as C does."""

import ctypes
from ctypes import c_uint8, c_uint16, c_uint32, c_uint64
from types import SimpleNamespace

import pytest

from ouzel.memory.systems import macos, windows

GIB = 1 << 30


def packed(*fields):
    """The bytes of a C struct with these values."""
    layout = [(f"field{index}", type(field)) for index, field in enumerate(fields)]
    return bytes(type("Struct", (ctypes.Structure,), {"_fields_": layout})(*fields))


def fill(buffer, data):
    assert len(data) == len(buffer)
    buffer.raw = data


@pytest.fixture
def mac(monkeypatch):
    """The numbers that sysctl knows, on a Mac with pages of 16 KiB."""
    numbers = {"vm.pagesize": 16384, "hw.physicalcpu": 10, "hw.memsize": 24 * GIB}

    def sysctl(name, value, *_):
        if name == b"vm.swapusage":
            fill(value, packed(*map(c_uint64, [4 * GIB, GIB, 3 * GIB]), (c_uint32 * 2)()))
        else:
            fill(value, bytes(c_uint64(numbers.get(name.decode(), 0))))

    def task_info(_task, _flavor, answer, _words):
        fill(answer, packed(*map(c_uint64, [400 * GIB, 5 * GIB, 6 * GIB]), (c_uint32 * 6)()))

    def statistics(_host, _flavor, answer, _words):
        free, purgeable, speculative, external = map(c_uint32, [1000, 30, 200, 4000])
        before = [free, (c_uint32 * 3)(), (c_uint64 * 9)(), purgeable, speculative]
        swapped = [(c_uint64 * 2)(), c_uint64(70), c_uint64(7)]
        after = [*swapped, (c_uint32 * 2)(), external, c_uint32(), c_uint64()]
        fill(answer, packed(*before, *after))

    library = SimpleNamespace(
        mach_task_self=int,
        mach_host_self=int,
        sysctlbyname=sysctl,
        task_info=task_info,
        host_statistics64=statistics,
    )
    monkeypatch.setattr(macos, "_library", lambda: library)
    return numbers


def test_a_mac_counts_cached_files_once_as_available(mac):
    assert macos.available_bytes() == 4830 * 16384
    assert (macos.resident_bytes(), macos.peak_resident_bytes()) == (5 * GIB, 6 * GIB)


def test_a_mac_tells_its_ram_and_its_swap(mac):
    assert (macos.total_bytes(), macos.swap_used_bytes()) == (24 * GIB, 3 * GIB)
    assert macos.swap_moved_bytes() == 77 * 16384


def test_windows_tells_its_ram_and_adds_up_its_paging_files(monkeypatch):
    def call(function, answer, _context=None):
        if function == "GlobalMemoryStatusEx":
            sizes = map(c_uint64, [16 * GIB, 5 * GIB, 20 * GIB, 3 * GIB, 0, 0, 0])
            fill(answer, packed(c_uint32(64), c_uint32(70), *sizes))
        else:
            for used in (100, 20):
                file = packed(c_uint32(32), c_uint32(), *map(c_uint64, [1000, used, 500]))
                assert answer(None, file, None)

    monkeypatch.setattr(windows, "_call", call)
    assert (windows.total_bytes(), windows.available_bytes()) == (16 * GIB, 3 * GIB)
    assert windows.swap_used_bytes() == 120 * 4096


def test_a_mac_uses_its_fastest_level_of_cores_if_it_has_levels(mac):
    assert macos.performance_cores() == 10
    mac["hw.perflevel0.physicalcpu"] = 8
    assert macos.performance_cores() == 8


@pytest.mark.parametrize(
    ("allowed", "cores", "cpus"), [(0xFF, 2, 8), (0b11110010, 1, 5), (0b01110000, 3, 3)]
)
def test_windows_uses_the_fastest_class_in_its_mask_and_group(monkeypatch, allowed, cores, cpus):
    def affinity(mask, group):
        return c_uint64(mask), c_uint16(group), (c_uint16 * 3)()

    def core(speed, mask, group=0):
        head = [c_uint32(0), c_uint32(48), c_uint8(), c_uint8(speed), (c_uint8 * 20)(), c_uint16(1)]
        return packed(*head, *affinity(mask, group))

    records = [core(1, 0b11), core(1, 0b1100), *(core(0, 1 << cpu) for cpu in range(4, 8))]
    records.append(core(1, 0b11, group=1))

    def call(function, _subject, answer, size=None):
        if function == "GetThreadGroupAffinity":
            fill(answer, packed(*affinity(allowed, 0)))
        else:
            answer.raw = b"".join(records)
            size.contents.value = 48 * len(records)

    monkeypatch.setattr(windows, "_call", call)
    assert (windows.performance_cores(), windows.usable_cpus()) == (cores, cpus)
