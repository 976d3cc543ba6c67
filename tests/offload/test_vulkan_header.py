"""Our declarations of Vulkan against Khronos's header."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.offload.lavapipe import find_prefix

NATIVE = Path(__file__).parents[2] / "native"

PREAMBLE = """\
#include <vulkan/vulkan_core.h>
#include <type_traits>
#include "offload/vulkan/api.h"
namespace ours = ouzel::offload::vk;

// Whether two parameters are passed alike. Our handles point to void.
template <class A, class B>
constexpr bool are_alike() {
  if constexpr (std::is_void_v<A>) return true;
  else if constexpr (std::is_pointer_v<A> != std::is_pointer_v<B>) return false;
  else if constexpr (!std::is_pointer_v<A>) return sizeof(A) == sizeof(B);
  else return are_alike<std::remove_pointer_t<A>, std::remove_pointer_t<B>>();
}

template <class R, class... A, class S, class... B>
constexpr bool are_alike(R (*)(A...), S (*)(B...)) {
  return std::is_void_v<R> == std::is_void_v<S> && are_alike<R, S>() && (are_alike<A, B>() && ...);
}

namespace ouzel::offload::vk {
#define CHECK(result, name, ...) \\
  static_assert(are_alike((result (*)(__VA_ARGS__)) nullptr, PFN_vk##name()));
OUZEL_VULKAN_FUNCTIONS(CHECK)
}
"""


def claims(header):
    """Conditions in C++ for each constant, structure and field."""
    header = re.sub("//.*", "", header)
    for declaration in re.findall(r"^constexpr (.*?);", header, re.MULTILINE | re.DOTALL):
        for name in re.findall(r"(\w+) =", declaration):
            yield f"int64_t(ours::{name}) == int64_t(VK_{name})"
    for name, body in re.findall(r"^struct (\w+) \{(.*?)^\};", header, re.MULTILINE | re.DOTALL):
        own, theirs = f"ours::{name}", f"Vk{name}"
        yield f"sizeof({own}) == sizeof({theirs}) && alignof({own}) == alignof({theirs})"
        if "OUZEL_CHAINED" in body:
            words = "_".join(re.findall(r"EXT|[A-Z][a-z]+|\d", name)).upper()
            yield f"{own}{{}}.sType == VK_STRUCTURE_TYPE_{words}"
        body = re.sub(r"OUZEL_CHAINED\(\d+\)", "sType, pNext", body)
        for field in re.findall(r"(\w+)[,;]", re.sub(r"\[\w+\]| = [^,;]+", "", body)):
            if not field.startswith("unused"):
                yield f"offsetof({own}, {field}) == offsetof({theirs}, {field})"
                yield f"sizeof({own}::{field}) == sizeof({theirs}::{field})"


@pytest.mark.skipif(not shutil.which("g++"), reason="needs g++")
def test_the_constants_layouts_and_functions_are_khronoss():
    header = (NATIVE / "offload/vulkan/api.h").read_text()
    lines = [f"static_assert({claim});\n" for claim in claims(header)]
    assert sum("alignof" in line for line in lines) == len(re.findall(r"\bstruct\b", header))
    includes = ["-I", NATIVE, "-I", find_prefix() / "include"]
    command = ["g++", "-std=c++20", "-fsyntax-only", *includes, "-x", "c++", "-"]
    result = subprocess.run(
        command, input=PREAMBLE + "".join(lines), capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
