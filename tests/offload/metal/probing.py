"""Small kernels, and a host that sends any message, with which to break Metal's rules."""

import ctypes
import mmap
import struct
from collections.abc import Iterator
from contextlib import contextmanager

from tests.offload.metal.compiling import NO_CONTRACTION

PAGE_BYTES = 16 << 10
READ, WRITE = 1, 2
COMPLETED, FAILED = 4, 5

_PARAMETERS = "uint index [[thread_index_in_threadgroup]], Launch constant* launch [[buffer(0)]]"


def kernel_source(body: str, name: str = "probe") -> str:
    """The body has `launch`, the `words` at its address, and the thread's `index`."""
    return f"""{NO_CONTRACTION}
#include <metal_stdlib>
using namespace metal;
struct Launch {{ ulong address; uint mode; uint number; }};
[[kernel]] void {name}({_PARAMETERS})
{{
    uint device* words = (uint device*)launch->address;
    {body}
}}
"""


class Size(ctypes.Structure):
    _fields_ = tuple((name, ctypes.c_uint64) for name in ("width", "height", "depth"))


class Host:
    """Objects are their addresses. It releases what it has made when its pool ends."""

    def __init__(self, library: ctypes.CDLL) -> None:
        self._library, self._owned = library, list[int]()
        for name in ("objc_msgSend", "objc_lookUpClass", "sel_registerName", "MTLCopyAllDevices"):
            getattr(library, name).restype = ctypes.c_uint64
        self._memory = mmap.mmap(-1, 3 * PAGE_BYTES, mmap.MAP_PRIVATE)
        start = ctypes.addressof(ctypes.c_char.from_buffer(self._memory))
        self.pages = start + -start % PAGE_BYTES  # two of them
        self.words = (ctypes.c_uint32 * (PAGE_BYTES // 2)).from_address(self.pages)

    @contextmanager
    def opened(self) -> Iterator[None]:
        pool = self.make("NSAutoreleasePool")
        self.devices = self.own(self._library.MTLCopyAllDevices())
        self.device = self.send(self.devices, "objectAtIndex:", 0)
        self.queue = self.own(self.send(self.device, "newCommandQueue"))
        yield
        while self._owned:
            self.send(self._owned.pop(), "release")
        self.send(pool, "drain")

    def send(self, receiver: int | str, selector: str, *arguments: object) -> int:
        if isinstance(receiver, str):
            receiver = self._library.objc_lookUpClass(receiver.encode())
        words = (receiver, self._library.sel_registerName(selector.encode()), *arguments)
        typed = (ctypes.c_uint64(word) if isinstance(word, int) else word for word in words)
        return int(self._library.objc_msgSend(*typed))

    def make(self, class_name: str) -> int:
        return self.send(self.send(class_name, "alloc"), "init")

    def own(self, made: int) -> int:
        self._owned.append(made)
        return made

    def string(self, text: str) -> int:
        return self.send("NSString", "stringWithCString:encoding:", text.encode(), 4)

    def wrap(
        self, offset: int = 0, size: int = PAGE_BYTES, options: int = 0, block: int = 0
    ) -> int:
        """The caller owns the buffer."""
        selector = "newBufferWithBytesNoCopy:length:options:deallocator:"
        return self.send(self.device, selector, self.pages + offset, size, options, block)

    def protect(self, protection: int) -> None:
        """With 0, the pages are as if decommitted."""
        ctypes.CDLL(None).mprotect(ctypes.c_void_p(self.pages), 2 * PAGE_BYTES, protection)

    def compile(self, source: str, math_mode: int = 0, version: int = 3 << 16 | 2) -> int:
        options = self.own(self.make("MTLCompileOptions"))
        self.send(options, "setLanguageVersion:", version)
        self.send(options, "setMathMode:", math_mode)
        self.send(options, "setMathFloatingPointFunctions:", 1)
        selector = "newLibraryWithSource:options:error:"
        library = self.own(self.send(self.device, selector, self.string(source), options, 0))
        function = self.own(self.send(library, "newFunctionWithName:", self.string("probe")))
        selector = "newComputePipelineStateWithFunction:error:"
        return self.own(self.send(self.device, selector, function, 0))

    def encode(
        self,
        pipeline: int,
        usages: dict[int, int],
        launch: tuple[int, int, int],
        threads: int = 2,
        kind: str = "commandBufferWithUnretainedReferences",
    ) -> int:
        commands = self.send(self.queue, kind)
        encoder = self.send(commands, "computeCommandEncoder")
        self.send(encoder, "setComputePipelineState:", pipeline)
        self.send(encoder, "setBytes:length:atIndex:", struct.pack("QII", *launch), 16, 0)
        for buffer, usage in usages.items():
            self.send(encoder, "useResources:count:usage:", struct.pack("Q", buffer), 1, usage)
        sizes = Size(1, 1, 1), Size(threads, 1, 1)
        self.send(encoder, "dispatchThreadgroups:threadsPerThreadgroup:", *sizes)
        self.send(encoder, "endEncoding")
        return commands

    def run(self, commands: int) -> int:
        """Returns the status."""
        self.send(commands, "commit")
        self.send(commands, "waitUntilCompleted")
        return self.send(commands, "status")
