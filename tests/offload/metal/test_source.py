"""The shipped source is Metal, and the shim refuses what is not."""

import pytest

from ouzel.backends.offload.gpu import KERNELS, SHADERS
from tests.offload.metal import compiling
from tests.offload.metal.probing import kernel_source

pytestmark = pytest.mark.usefixtures("clang")

MIXED_SPACES = "address space|cannot initialize"


@pytest.mark.parametrize("kernel", KERNELS)
def test_a_shipped_kernel_has_only_what_metal_has(kernel: str) -> None:
    source = (SHADERS / f"{kernel}.metal").read_text()
    compiling.check(source)
    assert compiling.NO_CONTRACTION in source.partition("#include")[0].splitlines()


def test_the_shim_takes_pointers_that_keep_their_spaces() -> None:
    body = """
        threadgroup array<uint, 2> shared;
        thread uint own = 0;
        uint threadgroup* a = &shared[1];
        uint thread* b = &own;
        ulong constant* c = &launch->address;
        float device* d = (float device*)words;
        d[0] = float4(half4(short4(int4(TABLE[index]))) * half4(0.5h)).x;
    """
    table = "constant array<uint, 2> TABLE = {1U, 2U};\nstruct"
    compiling.check(kernel_source(body).replace("struct", table))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("body", "complaint"),
    [
        ("uint thread* p = words;", MIXED_SPACES),
        ("uint threadgroup* p = (uint threadgroup*)words;", MIXED_SPACES),
        ("thread uint own = 0; uint device* p = &own;", MIXED_SPACES),
        ("threadgroup array<uint, 2> all; uint thread* p = &all[1];", MIXED_SPACES),
        ("ulong device* p = &launch->address;", MIXED_SPACES),
        ("launch->address = 0;", "read-only"),
        ("uint* p = words;", "without an address space"),
        ("} void helper() { threadgroup uint shared;", "non-kernel function"),
        ("double x = 0;", "'double' is not in Metal"),
        ("ulong x = 16ULL;", "long long"),
        ("uint vertex = 0;", "reserved word"),
        ("uint half = 0;", "error"),
        ("uint2 x = uint4(0).lo;", "swizzle"),
        ("uint4 x = int4(0);", "cannot initialize|cannot convert"),
        ("float4 x = float4(1.0, 2.0);", "wrong number of lanes"),
        ("ulong x = as_type<ulong>(1.0);", "sizes"),
        ("uint x = get_local_id(0);", "undeclared"),
        ("[[unheard_of]] uint x;", "unknown attribute"),
    ],
)
def test_the_shim_refuses_what_metal_would(body: str, complaint: str) -> None:
    with pytest.raises(compiling.CompileError, match=complaint):
        compiling.check(kernel_source(body))
