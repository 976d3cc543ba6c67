"""The versions and the settings that a bug report needs."""

import os
import platform
from collections.abc import Iterator
from dataclasses import dataclass
from importlib import metadata

from ouzel.diagnostics.doctor.finding import Finding

_LIBRARIES = ("numpy", "tokenizers", "llguidance", "huggingface-hub", "jinja2", "starlette")

_SHOWN = (
    "OUZEL_KERNELS", "OUZEL_GPUS", "OUZEL_GPU_WITHOUT", "VK_DRIVER_FILES",
    "HF_HOME", "HF_HUB_CACHE", "HF_HUB_OFFLINE",
)  # fmt: skip
# These may hold a password or name a private host, so only their presence is told.
_HIDDEN = ("OUZEL_API_KEY", "HF_TOKEN", "HF_ENDPOINT", "HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY")


@dataclass(frozen=True)
class Software(Finding):
    ouzel: str
    python: str
    system: str
    libraries: dict[str, str]  # their versions
    variables: dict[str, str]

    def describe(self) -> Iterator[str]:
        yield f"Ouzel {self.ouzel}, {self.python}, {self.system}"
        yield ", ".join(f"{name} {version}" for name, version in self.libraries.items())
        if self.variables:
            yield " ".join(f"{name}={value}" for name, value in self.variables.items())


def check_software() -> Software:
    variables = {name: os.environ[name] for name in _SHOWN if name in os.environ}
    variables |= {name: "(hidden)" for name in os.environ if name.upper() in _HIDDEN}
    return Software(
        ouzel=_version("ouzel"),
        python=f"{platform.python_implementation()} {platform.python_version()}",
        system=platform.platform(),
        libraries={name: _version(name) for name in _LIBRARIES},
        variables=variables,
    )


def _version(package: str) -> str:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return "missing"
