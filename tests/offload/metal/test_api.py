"""native/offload/metal/api.h against Apple's metal-cpp headers, from the mlx-metal wheel."""

import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from zipfile import ZipFile

import pytest

from tests.offload.metal.compiling import BUILT

pytestmark = pytest.mark.slow

HOST = Path(__file__).parents[3] / "native/offload/metal"
VERSION = "0.32.5"

# Two of NSObject's are templates there. Every other message is called with its parameters.
_TEMPLATES = {
    ("Class<Object>", "alloc", "Object*()"): r"sendMessage<_Class\*>\(pClass, \w+\(alloc\)\)",
    ("Object", "init", "Object*()"): r"sendMessage<_Class\*>\(this, \w+\(init\)\)",
    ("Object", "retain", "Object*()"): r"sendMessage<_Class\*>\(this, \w+\(retain\)\)",
    ("Object", "release", "void()"): r"sendMessage<void>\(this, \w+\(release\)\)",
}


@pytest.fixture(scope="module")
def headers() -> str:
    """All of them in one text, without namespaces."""
    pattern = f"mlx_metal-{VERSION}-*.whl"
    if not any(BUILT.glob(pattern)):
        options = ["--no-deps", "--only-binary=:all:", "--platform=macosx_15_0_arm64", "-d", BUILT]
        command = [sys.executable, "-m", "pip", "download", *options, f"mlx-metal=={VERSION}"]
        if subprocess.run(command, capture_output=True).returncode:
            pytest.skip("pip cannot download mlx-metal, which has Apple's headers")
    with ZipFile(next(BUILT.glob(pattern))) as wheel:
        names = filter(
            re.compile(r"metal_cpp/(Foundation|Metal)/(?!MTL4)").search, wheel.namelist()
        )
        text = "\n".join(wheel.read(name).decode() for name in names)
    return re.sub(r"\b(?:NS|MTL)::|\bclass (?=\w+\*)", "", text)


def squeezed(text: str) -> str:
    return re.sub(r"\s+", "", text)


def apple_messages(headers: str) -> set[tuple[str, str, str]]:
    """The receiver, the selector and the signature of each."""
    selectors = dict(re.findall(r'_PRIVATE_DEF_SEL\((\w+),\s*"(.*?)"\)', headers))
    headers = re.sub(r"void \(\^(\w+)\)\(.*?\)", r"Block* \1", headers)
    headers = re.sub(r" (\w+)\[\]", r"* \1", headers).replace("_Object*", "Object*")
    method = (
        r"_INLINE .* (\w+)::\w+\((.*)\)(?: const)?\s*\{\s*(?:return )?(?:Object::)?"
        r"sendMessage(?:Safe)?<(.*?)>\((this|\w+\(\w+\)), \w+_SEL\((\w+)\)(.*)\);"
    )
    messages = set()
    for owner, declared, result, target, selector, passed in re.findall(method, headers):
        parameters = [part.rpartition(" ") for part in declared.split(", ") if part]
        if passed.split(", ")[1:] == [name for _, _, name in parameters]:
            signature = f"{result}({','.join(kind for kind, _, _ in parameters)})"
            receiver = owner if target == "this" else f"Class<{owner}>"
            messages.add((receiver, selectors[selector], squeezed(signature)))
    return messages | {key for key, call in _TEMPLATES.items() if re.search(call, headers)}


def lineage(headers: str, name: str) -> list[str]:
    """A class, and all that it inherits from."""
    base = re.search(rf"^class {name} : public \w+(?:<{name}, (\w+)>)?", headers, re.MULTILINE)
    if not base or name == "Object":
        return [name]
    return [name, *lineage(headers, base[1] or "Object")]


def fields(text: str, name: str) -> list[tuple[str, str]]:
    body = re.search(rf"^struct {name}\s*\{{(.*?)^\}}", text, re.MULTILINE | re.DOTALL)
    groups = re.findall(r"^ *(\w+) +([\w, ]+);", body[1] if body else "", re.MULTILINE)
    return [(kind, field) for kind, names in groups for field in names.split(", ")]


def enumerators(headers: str, name: str, base: str) -> set[tuple[str, int]]:
    """Each loses the words that repeat its enumeration's name."""
    body = re.search(rf"_(?:ENUM|OPTIONS)\({base}, {name}\) \{{(.*?)\}}", headers, re.DOTALL)
    values = re.findall(r"(\w+) = (\d+)(?: << (\d+))?,", body[1] if body else "")
    common = name.removesuffix("Options")
    return {(key.replace(common, ""), int(n) << int(shift or 0)) for key, n, shift in values}


def declarations(api: str, headers: str) -> Iterator[tuple[str, bool]]:
    """Each name that api.h declares, and whether Apple's headers agree."""
    messages = apple_messages(headers)
    found = re.findall(r'constexpr Message<(.+?), (.+)>\s+\w+\{\s*"(.+)"', api)
    assert len(found) == api.count("constexpr Message")
    for receiver, signature, selector in found:
        owners = lineage(headers, receiver)
        yield selector, any((one, selector, squeezed(signature)) in messages for one in owners)

    found = re.findall(r"enum class (\w+) : (\w+) \{ (.*) \}", api)
    assert len(found) == api.count("enum ")
    for name, base, body in found:
        for key, value in (entry.split(" = ") for entry in body.split(", ")):
            yield key, (key[1:], int(value)) in enumerators(headers, name, base)

    for kind, name in re.findall(r'constexpr Class<(\w+)> \w+\{"(\w+)"', api):
        yield name, f"_DEF_CLS({name});" in headers and name in (f"NS{kind}", f"MTL{kind}")
    for result, name in re.findall(r'constexpr Symbol<(.+)\(\)> \w+\{"(\w+)"', api):
        yield name, squeezed(f'extern "C" {result} {name}();') in squeezed(headers)
    for name, meaning in re.findall(r"using (\w+) = (\w+);", api):
        yield name, bool(re.search(rf"using {name} = (std::)?{meaning};", headers))
    for name, base in re.findall(r"struct (\w+) : (\w+)", api):
        yield name, base in lineage(headers, name)[1:]
    for name in ("OperatingSystemVersion", "Size"):
        yield name, fields(api, name) == fields(headers, name) != []


def disagreements(api: str, headers: str) -> list[str]:
    return [name for name, agrees in declarations(api, headers) if not agrees]


def test_every_declaration_is_as_in_apples_headers(headers: str) -> None:
    assert disagreements((HOST / "api.h").read_text(), headers) == []


def test_the_runtimes_functions_are_those_that_apples_headers_call(headers: str) -> None:
    names = re.findall(r'find\("(\w+)"\)', (HOST / "objc.cpp").read_text())
    assert len(names) == 3
    assert [name for name in names if not re.search(rf"\b{name}\b", headers)] == []


@pytest.mark.parametrize(
    ("right", "wrong", "name"),
    [
        ('"supportsFamily:"', '"supportsFamily"', "supportsFamily"),
        ("Device, bool(GPUFamily)", "Device, bool(UInteger)", "supportsFamily:"),
        ("Device, bool(GPUFamily)", "Device, UInteger(GPUFamily)", "supportsFamily:"),
        ("Device, bool(GPUFamily)", "Library, bool(GPUFamily)", "supportsFamily:"),
        ("Class<ProcessInfo>, ProcessInfo*()", "ProcessInfo, ProcessInfo*()", "processInfo"),
        ("kApple7 = 1007", "kApple7 = 1008", "kApple7"),
        ("MathMode : Integer", "MathMode : int32_t", "kSafe"),
        ("width, height, depth", "height, width, depth", "Size"),
        ('"MTLCompileOptions"', '"MTLCompileOption"', "MTLCompileOption"),
        ("Symbol<Array*()>", "Symbol<Device*()>", "MTLCopyAllDevices"),
        ("Integer = intptr_t", "Integer = int32_t", "Integer"),
        ("struct Library : Object", "struct Library : Resource", "Library"),
    ],
)
def test_a_wrong_declaration_is_noticed(headers: str, right: str, wrong: str, name: str) -> None:
    assert disagreements((HOST / "api.h").read_text().replace(right, wrong), headers) == [name]
