"""Each rule of the stand-in's and the shim's can fire, so that their silence means something."""

import mmap
import struct
from collections.abc import Callable, Iterator

import pytest

from tests.offload.metal.compiling import NO_CONTRACTION
from tests.offload.metal.probing import (
    COMPLETED,
    FAILED,
    PAGE_BYTES,
    READ,
    WRITE,
    Host,
    Size,
    kernel_source,
)
from tests.offload.metal.standing_in import StandIn

pytestmark = pytest.mark.slow

BARRIER = "threadgroup_barrier(mem_flags::mem_threadgroup);"
# What the kernel does in each of its modes, on two threads.
MODES = {
    "swap": f"shared[index] = words[index]; {BARRIER} words[index] = shared[1 - index];",
    "read": "shared[index] = words[number];",
    "write": "words[number] = 7;",
    "arithmetic": "if (index == 0) floats[3] = floats[0] * floats[1] + floats[2];",
    "read unset": "words[index] = shared[index];",
    "read early": "if (index == 1) shared[0] = 1; else words[0] = shared[number];",
    "write early": "if (index == 0) shared[0] = 1; else words[0] = shared[number];",
    "write twice": "shared[number] = index;",
    "weak barrier": "shared[index] = 1; threadgroup_barrier(mem_flags::mem_none); "
    "words[index] = shared[1 - index];",
    "skip barrier": f"if (index == 0) {BARRIER}",
    "index": "shared[number + index] = 1;",
    "misalign": "words[0] = *(uint device*)(launch->address + number);",
    "overflow": "words[0] = int(number) + int(number);",
    "pass arguments": "words[0] = ((uint constant*)launch)[number];",
    "pass own": "thread array<uint, 2> own = {index, 1}; words[0] = (&own[0])[number];",
}
PROBE = kernel_source(
    "threadgroup array<uint, 100> shared;\n"
    "uint number = launch->number;\n"
    "float device* floats = (float device*)words;\n"
    + "\n".join(f"if (launch->mode == {i}) {{ {body} }}" for i, body in enumerate(MODES.values()))
)


@pytest.fixture
def host(metal: StandIn) -> Iterator[Host]:
    host = Host(metal.library)
    with host.opened():
        yield host


@pytest.fixture
def probe(sanitizers: None, host: Host) -> int:
    return host.compile(PROBE)


def launch_of(address: int, mode: str, number: int = 0) -> tuple[int, int, int]:
    return address, list(MODES).index(mode), number


def run(host: Host, pipeline: int, mode: str, number: int = 0, threads: int = 2) -> int:
    buffer = host.own(host.wrap())
    launch = launch_of(host.send(buffer, "gpuAddress"), mode, number)
    return host.run(host.encode(pipeline, {buffer: READ | WRITE}, launch, threads))


def use_after_release(host: Host) -> None:
    host.send(buffer := host.wrap(), "release")
    host.send(buffer, "gpuAddress")


def use_after_the_pool(host: Host) -> None:
    pool, string = host.make("NSAutoreleasePool"), host.string("text")
    host.send(pool, "drain")
    host.send(string, "UTF8String")


def release_what_the_pool_owns(host: Host) -> None:
    pool = host.make("NSAutoreleasePool")
    host.send(host.string("text"), "release")
    host.send(pool, "drain")


def drain_out_of_turn(host: Host) -> None:
    for pool in [host.make("NSAutoreleasePool") for _ in range(2)]:
        host.send(pool, "drain")


def decommit_and_release(host: Host) -> None:
    buffer = host.wrap()
    host.protect(0)
    host.send(buffer, "release")


def wrap_a_reservation(host: Host) -> None:
    host.protect(0)
    host.own(host.wrap())


def commit_twice(host: Host) -> None:
    host.run(commands := host.send(host.queue, "commandBuffer"))
    host.send(commands, "commit")


def commit_while_encoding(host: Host) -> None:
    encoder = host.send(commands := host.send(host.queue, "commandBuffer"), "computeCommandEncoder")
    host.run(commands)
    host.send(encoder, "endEncoding")


def encode_after_commit(host: Host) -> None:
    host.run(commands := host.send(host.queue, "commandBuffer"))
    host.send(host.send(commands, "computeCommandEncoder"), "endEncoding")


def abandon_an_encoder(host: Host) -> None:
    pool = host.make("NSAutoreleasePool")
    host.send(host.send(host.queue, "commandBuffer"), "computeCommandEncoder")
    host.send(pool, "drain")


def encoding(selector: str, *arguments: object) -> Callable[[Host], None]:
    def encode(host: Host) -> None:
        encoder = host.send(host.send(host.queue, "commandBuffer"), "computeCommandEncoder")
        host.send(encoder, selector, *arguments)
        host.send(encoder, "endEncoding")

    return encode


MISTAKES: list[tuple[Callable[[Host], object], str]] = [
    (lambda host: host.send(host.device, "newHeap"), "MTLDevice does not recognize newHeap"),
    (use_after_release, "MTLBuffer is used after its release"),
    (use_after_the_pool, "NSString is used after its release"),
    (release_what_the_pool_owns, "NSString is used after its release"),
    (drain_out_of_turn, "a pool is drained out of turn"),
    (lambda host: host.wrap(offset=4096), "a buffer is not of whole pages"),
    (lambda host: host.wrap(size=4096), "a buffer is not of whole pages"),
    (lambda host: host.wrap(size=5 << 30), "a buffer is over maxBufferLength"),
    (lambda host: host.wrap(options=32), "a buffer's storage is not shared"),
    (lambda host: host.wrap(block=8), "a buffer has a deallocator"),
    (lambda host: host.send(host.devices, "objectAtIndex:", 1), "an index is outside an array"),
    (
        lambda host: host.send("NSString", "stringWithCString:encoding:", b"", 1),
        "a string is not in UTF-8",
    ),
    (lambda host: host.send("NSProcessInfo", "release"), "NSProcessInfo is released too often"),
    (wrap_a_reservation, "a buffer wraps pages that are not committed"),
    (decommit_and_release, "pages are decommitted while a buffer wraps them"),
    (commit_twice, "a command buffer is committed twice"),
    (commit_while_encoding, "a command buffer is committed before endEncoding"),
    (
        lambda host: host.send(host.send(host.queue, "commandBuffer"), "waitUntilCompleted"),
        "a command buffer is awaited before its commit",
    ),
    (encode_after_commit, "an encoder is out of turn"),
    (abandon_an_encoder, "an encoder is released before endEncoding"),
    (encoding("useResources:count:usage:", bytes(8), 1, READ), "a resource is not a buffer"),
    (encoding("endEncoding"), "an encoder is used after endEncoding"),
    (encoding("setBytes:length:atIndex:", bytes(4097), 4097, 0), "setBytes is given over 4 KiB"),
    (encoding("useResources:count:usage:", 0, 0, READ), "useResources is given no resources"),
    (
        encoding("setComputePipelineState:", 0),
        "setComputePipelineState: is given a wrong object, or nil",
    ),
    (
        encoding("dispatchThreadgroups:threadsPerThreadgroup:", Size(1, 1, 1), Size(1, 1, 1)),
        "a launch has no pipeline",
    ),
]


@pytest.mark.parametrize(("mistake", "fault"), MISTAKES, ids=[fault for _, fault in MISTAKES])
def test_a_mistake_is_named(
    metal: StandIn, host: Host, mistake: Callable[[Host], object], fault: str
) -> None:
    mistake(host)
    assert metal.take_faults() == f"{fault}\n"


def test_a_message_needs_a_pool(metal: StandIn) -> None:
    Host(metal.library).send("NSProcessInfo", "processInfo")
    with pytest.raises(AssertionError, match="processInfo is sent without a pool"):
        metal.require_clean()


def test_a_leak_is_noticed(metal: StandIn) -> None:
    with (host := Host(metal.library)).opened():
        host.make("MTLCompileOptions")
    with pytest.raises(AssertionError, match="objects have leaked"):
        metal.require_clean()
    metal.forget_leaks()


def test_an_older_system_lacks_newer_selectors(metal: StandIn, host: Host) -> None:
    metal.set(macos=14)
    host.send(host.own(host.make("MTLCompileOptions")), "setMathMode:", 0)
    assert "does not recognize setMathMode:" in metal.take_faults()


def test_a_queue_must_outlive_its_work(metal: StandIn, host: Host) -> None:
    metal.set(delay_ms=300)
    queue = host.send(host.device, "newCommandQueue")
    host.send(host.send(queue, "commandBuffer"), "commit")
    host.send(queue, "release")
    assert metal.take_faults() == "a queue is released before its work has ended\n"


def test_the_working_set_has_a_limit(metal: StandIn, host: Host) -> None:
    metal.set(working_set=PAGE_BYTES)
    host.own(host.wrap(size=2 * PAGE_BYTES))
    host.run(host.send(host.queue, "commandBuffer"))
    assert metal.take_faults() == "too much memory is wired\n"


def test_a_sound_kernel_runs(host: Host, probe: int) -> None:
    host.words[:2] = [3, 5]
    assert run(host, probe, "swap") == COMPLETED
    assert host.words[:2] == [5, 3]
    assert host.send(probe, "staticThreadgroupMemoryLength") == 400


def test_threadgroup_memory_starts_as_nans(host: Host, probe: int) -> None:
    assert run(host, probe, "swap") == run(host, probe, "read unset") == COMPLETED
    assert host.words[:2] == [0xFFFFFFFF] * 2


@pytest.mark.parametrize(
    ("pragma", "operands", "result"),
    [
        (NO_CONTRACTION, (2.0**-100, 2.0**-30, 0), 0),
        (NO_CONTRACTION, (2.0**-130, 2.0**30, 0), 0),
        (NO_CONTRACTION, (1 + 2.0**-13, 1 - 2.0**-13, -1), 0),
        ("", (1 + 2.0**-13, 1 - 2.0**-13, -1), -(2.0**-26)),
    ],
)
def test_subnormals_are_flushed_and_only_the_pragma_stops_contraction(
    sanitizers: None, host: Host, pragma: str, operands: tuple[float, ...], result: float
) -> None:
    host.words[:4] = struct.unpack("4I", struct.pack("4f", *operands, 1))
    pipeline = host.compile(PROBE.replace(NO_CONTRACTION, pragma))
    assert run(host, pipeline, "arithmetic") == COMPLETED
    assert struct.pack("I", host.words[3]) == struct.pack("f", result)


@pytest.mark.parametrize(
    ("mode", "number", "fault"),
    [
        ("read", PAGE_BYTES // 4, "in no named buffer"),
        ("read early", 0, "races for threadgroup memory"),
        ("write early", 0, "races for threadgroup memory"),
        ("write twice", 0, "races for threadgroup memory"),
        ("weak barrier", 0, "races for threadgroup memory"),
        ("skip barrier", 0, "misses the barrier"),
        ("index", 99, "index 100 is outside 100 elements"),
        ("misalign", 2, "runtime error: load of misaligned address"),
        ("overflow", 1 << 30, "runtime error: signed integer overflow"),
        ("pass arguments", 4, "AddressSanitizer: heap-buffer-overflow"),
        ("pass own", 2, "AddressSanitizer: stack-buffer-overflow"),
    ],
)
def test_a_kernels_mistake_is_named(
    metal: StandIn, host: Host, probe: int, mode: str, number: int, fault: str
) -> None:
    assert run(host, probe, mode, number) == FAILED
    assert fault in metal.take_faults()


@pytest.mark.parametrize(
    ("usage", "mode", "fault"),
    [
        (None, "read", "in no named buffer"),
        (READ, "write", "not named for writing"),
        (WRITE, "read", "not named for reading"),
    ],
)
def test_a_buffer_must_be_named_for_its_use_in_each_launch(
    metal: StandIn, host: Host, probe: int, usage: int | None, mode: str, fault: str
) -> None:
    buffer = host.own(host.wrap())
    launch = launch_of(host.send(buffer, "gpuAddress"), mode)
    assert host.run(host.encode(probe, {buffer: READ | WRITE}, launch)) == COMPLETED
    assert host.run(host.encode(probe, {buffer: usage} if usage else {}, launch)) == FAILED
    assert fault in metal.take_faults()


def test_the_hosts_address_is_no_good(metal: StandIn, host: Host, probe: int) -> None:
    usages = {host.own(host.wrap()): READ}
    assert host.run(host.encode(probe, usages, launch_of(host.pages, "read"))) == FAILED
    assert "in no named buffer" in metal.take_faults()


def test_neighbours_on_the_host_lie_apart(metal: StandIn, host: Host, probe: int) -> None:
    first, second = (host.own(host.wrap(offset)) for offset in (0, PAGE_BYTES))
    launch = launch_of(host.send(first, "gpuAddress") + PAGE_BYTES, "read")
    assert host.run(host.encode(probe, {first: READ, second: READ}, launch)) == FAILED
    assert "in no named buffer" in metal.take_faults()


@pytest.mark.parametrize(
    ("threads", "limit", "fault"), [(257, 400, "too many threads"), (2, 399, "too much memory")]
)
def test_a_launch_over_a_limit_is_dropped(
    metal: StandIn, host: Host, probe: int, threads: int, limit: int, fault: str
) -> None:
    metal.set(threadgroup_bytes=limit)
    assert run(host, probe, "write", threads=threads) == COMPLETED
    assert host.words[0] == 0
    assert fault in metal.take_faults()


@pytest.mark.parametrize(
    ("argument_bytes", "groups", "fault"),
    [
        (0, Size(1, 1, 1), "a launch has no arguments"),
        (16, Size(0, 1, 1), "a launch is empty"),
        (16, Size(1, 2, 1), "the stand-in runs one row of groups"),
    ],
)
def test_a_launch_must_be_whole(
    metal: StandIn, host: Host, probe: int, argument_bytes: int, groups: Size, fault: str
) -> None:
    encoder = host.send(host.send(host.queue, "commandBuffer"), "computeCommandEncoder")
    host.send(encoder, "setComputePipelineState:", probe)
    host.send(encoder, "setBytes:length:atIndex:", bytes(16), argument_bytes, 0)
    host.send(encoder, "dispatchThreadgroups:threadsPerThreadgroup:", groups, Size(1, 1, 1))
    host.send(encoder, "endEncoding")
    assert metal.take_faults() == f"{fault}\n"


def test_the_options_are_checked(sanitizers: None, metal: StandIn, host: Host) -> None:
    host.compile(PROBE, math_mode=2)
    assert metal.take_faults() == "a kernel is compiled with fast math\n"
    host.compile(PROBE, version=4 << 16)
    assert metal.take_faults() == "the language is not that of macOS 15\n"


def test_a_buffer_must_outlive_its_launch(metal: StandIn, host: Host, probe: int) -> None:
    buffer = host.wrap()
    commands = host.encode(probe, {buffer: READ}, launch_of(0, "read"))
    host.send(buffer, "release")
    assert host.run(commands) == FAILED
    assert metal.take_faults() == "an object is released while a command buffer uses it\n"


def test_a_retaining_command_buffer_keeps_a_slab_wrapped_after_its_end(
    metal: StandIn, host: Host, probe: int
) -> None:
    pool, buffer = host.make("NSAutoreleasePool"), host.wrap()
    launch = launch_of(host.send(buffer, "gpuAddress"), "read")
    host.run(host.encode(probe, {buffer: READ}, launch, kind="commandBuffer"))
    host.send(pool, "drain")
    host.send(buffer, "release")
    host.protect(0)
    assert metal.census().buffers == 1
    host.protect(mmap.PROT_READ)
    assert metal.take_faults() == "pages are decommitted while a buffer wraps them\n"
