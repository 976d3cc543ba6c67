"""The GPU of Apple silicon, which helps the CPU."""

from ouzel.backends.offload import OffloadDevice


class MetalDevice(OffloadDevice):
    name = "metal"


DEVICE = MetalDevice()
