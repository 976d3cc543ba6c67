"""A GPU of AMD, Intel or NVIDIA, which helps the CPU through Vulkan."""

import sys
from glob import glob

from ouzel.backends.offload import OffloadDevice

_DEVICE_FILES = ("/dev/dri/renderD*", "/dev/nvidiactl", "/dev/dxg")  # the last is WSL's


class VulkanDevice(OffloadDevice):
    name = "vulkan"

    def may_have_hardware(self) -> bool:
        return sys.platform != "linux" or any(map(glob, _DEVICE_FILES))


DEVICE = VulkanDevice()
