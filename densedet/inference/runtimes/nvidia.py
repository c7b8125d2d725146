"""What NVIDIA's driver reports, and whether a build of torch can use it. Torch itself only warns, and sees no GPU."""

import ctypes
import os
from pathlib import Path
from typing import NamedTuple

_STUB_LIBRARY, _NO_DEVICE = 34, 100
_MENDS = {
    802: "Start nvidia-fabricmanager, in the driver's version.",
    803: "The driver's library and its kernel module differ, as after an upgrade: reboot.",
    804: "This GPU cannot use the cuda-compat package: remove it, and upgrade the driver.",
}
"""By cuInit's error code."""
_CAPABILITY = (75, 76)
"""The numbers of the attributes that hold its major and minor part."""
_LEAST_DRIVER = {12: 525, 13: 580}
"""By CUDA's major version."""
_CUDA_12_GPUS = range(50, 100)
"""The compute capabilities that torch's build for CUDA 12.6 serves."""


class UnusableError(Exception):
    """There is a GPU, but it cannot be used. The message names the mend."""


class Gpu(NamedTuple):
    name: str
    capability: int
    """75 is compute capability 7.5."""
    memory: int
    """In bytes."""


class Driver(NamedTuple):
    cuda: tuple[int, int]
    """The newest CUDA that it runs."""
    gpus: list[Gpu]


class Build(NamedTuple):
    """Of torch."""

    version: str
    cuda: str | None
    kernels: list[str]
    """`sm_80` is machine code for compute capability 8.x; `compute_80` compiles for 8.0 and all later ones."""

    def runs_on(self, gpu: Gpu) -> bool:
        codes = [(kind, int(number.rstrip("af"))) for kind, number in (each.split("_")[:2] for each in self.kernels)]
        return any(
            code <= gpu.capability and (kind == "compute" or code // 10 == gpu.capability // 10) for kind, code in codes
        )


def find_driver() -> Driver | None:
    """None where this process is given no GPU. Raises `UnusableError` where it is, and the driver fails."""
    if _are_hidden():
        return None
    try:
        cuda = ctypes.CDLL("nvcuda.dll" if os.name == "nt" else "libcuda.so.1")
        status = cuda.cuInit(0)
    except OSError:
        status = _STUB_LIBRARY
    if status == _STUB_LIBRARY and any(Path("/dev").glob("nvidia[0-9]*")):
        raise UnusableError(
            "There is an NVIDIA GPU, but not its driver's library, libcuda.so.1. Install the whole driver or, in a "
            "container, set NVIDIA_DRIVER_CAPABILITIES=compute,utility."
        )
    if status in (_STUB_LIBRARY, _NO_DEVICE):
        return None
    if status:
        mend = _MENDS.get(status, "See what `nvidia-smi` says, then reboot or install the driver again.")
        raise UnusableError(f"NVIDIA's driver does not start (CUDA error {status}). {mend}")
    version, count = ctypes.c_int(), ctypes.c_int()
    cuda.cuDriverGetVersion(ctypes.byref(version))
    cuda.cuDeviceGetCount(ctypes.byref(count))
    gpus = [_gpu(cuda, number) for number in range(count.value)]
    return Driver((version.value // 1000, version.value % 1000 // 10), gpus) if gpus else None


def absence() -> str:
    """Why `find_driver` found none, and the mend, as the end of a sentence."""
    if _are_hidden():
        return "CUDA_VISIBLE_DEVICES hides every GPU. Unset it."
    return "none is visible. Install NVIDIA's driver, and start any container with `--gpus all`."


def require_fit(driver: Driver, build: Build) -> None:
    """Raises `UnusableError` unless this torch runs on this driver and on each of its GPUs."""
    names = ", ".join(dict.fromkeys(gpu.name for gpu in driver.gpus))
    has_older_build = driver.cuda[0] >= 12 and all(gpu.capability in _CUDA_12_GPUS for gpu in driver.gpus)
    if build.cuda is None:
        raise UnusableError(
            f"There is a GPU ({names}), but torch {build.version} is built without CUDA. "
            f"Run {_install(126 if has_older_build else 130)}."
        )
    if old := [gpu for gpu in driver.gpus if not build.runs_on(gpu)]:
        mends = [f"Run {_install(126)}."] if has_older_build and not build.cuda.startswith("12.") else []
        if not mends and old[0].capability >= _CUDA_12_GPUS.stop:
            mends = [f"Run {_install(130)}."]
        elif not mends and old[0].capability in _CUDA_12_GPUS and driver.cuda[0] < 12:
            mends = [f"Upgrade the driver to {_LEAST_DRIVER[12]} or later, and run {_install(126)}."]
        if len(old) < len(driver.gpus):
            usable = ",".join(str(number) for number, gpu in enumerate(driver.gpus) if gpu not in old)
            mends.append(f"To use only the others, set CUDA_VISIBLE_DEVICES={usable}.")
        raise UnusableError(
            f"The GPU {old[0].name} has compute capability {old[0].capability / 10:.1f}, and torch {build.version} has "
            f"kernels only for {', '.join(build.kernels)}. {' '.join(mends) or 'Use a newer GPU.'}"
        )
    if driver.cuda[0] < (major := int(build.cuda.split(".")[0])):
        wanted = f"{_LEAST_DRIVER[major]} or later" if major in _LEAST_DRIVER else f"one for CUDA {major}"
        raise UnusableError(
            f"The driver of the GPU ({names}) runs CUDA {driver.cuda[0]}.{driver.cuda[1]}, and torch {build.version} "
            f"needs CUDA {major}. Upgrade the driver to {wanted}{f', or run {_install(126)}' * has_older_build}."
        )


def _install(cuda: int) -> str:
    index = f"https://download.pytorch.org/whl/cu{cuda}"
    return f"`pip uninstall -y torch torchvision && pip install torch torchvision --index-url {index}`"


def _are_hidden() -> bool:
    return os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")


def _gpu(cuda: ctypes.CDLL, number: int) -> Gpu:
    device, major, minor, memory = ctypes.c_int(), ctypes.c_int(), ctypes.c_int(), ctypes.c_size_t()
    name = ctypes.create_string_buffer(256)
    cuda.cuDeviceGet(ctypes.byref(device), number)
    cuda.cuDeviceGetName(name, len(name), device)
    cuda.cuDeviceTotalMem_v2(ctypes.byref(memory), device)
    for part, attribute in zip((major, minor), _CAPABILITY, strict=True):
        cuda.cuDeviceGetAttribute(ctypes.byref(part), attribute, device)
    return Gpu(name.value.decode(errors="replace"), 10 * major.value + minor.value, memory.value)
