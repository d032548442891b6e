"""From DLPack's name for a device to our object for it."""

from pymiopen.devices import dlpack
from pymiopen.devices.base import Device
from pymiopen.devices.host import host_device


def device_at(kind: int, index: int) -> Device:
    # The GPUs' modules are imported only when needed, to keep start-up short.
    if kind == dlpack.CPU:
        return host_device()
    if kind == dlpack.CUDA:
        from pymiopen.devices.cuda import cuda_device

        return cuda_device(index)
    if kind == dlpack.ROCM:
        from pymiopen.devices.hip import hip_device

        return hip_device(index)
    raise ValueError(f"no back end runs on {dlpack.place_name(kind, index)}")
