"""A small C library in place of NVIDIA's driver."""

import os
import shutil
import subprocess
import sys

import pytest

from tests.driving import write_files

LIBCUDA = """
#include <string.h>
int cuInit(unsigned flags) { return STATUS; }
int cuDriverGetVersion(int *version) { *version = VERSION; return 0; }
int cuDeviceGetCount(int *count) { *count = 1; return 0; }
int cuDeviceGet(int *device, int number) { *device = number; return 0; }
int cuDeviceGetName(char *name, int room, int device) { strcpy(name, "Tesla T4"); return 0; }
int cuDeviceTotalMem_v2(size_t *bytes, int device) { *bytes = 1ul << 34; return 0; }
int cuDeviceGetAttribute(int *n, int id, int device) { *n = 7 * (id == 75) + 5 * (id == 76); return 0; }
"""


def with_driver(folder, status=0, version=13000):
    """The environment of a machine with that driver and a T4."""
    if sys.platform != "linux" or not shutil.which("cc"):
        pytest.skip("the stand-in for the driver needs Linux and a C compiler")
    source, settings = write_files(folder, {"cuda.c": LIBCUDA}) / "cuda.c", (f"-D{status=}", f"-D{version=}")
    subprocess.run(
        ["cc", "-shared", "-fPIC", *map(str.upper, settings), source, "-o", folder / "libcuda.so.1"], check=True
    )
    return {name: value for name, value in os.environ.items() if name != "CUDA_VISIBLE_DEVICES"} | {
        "LD_LIBRARY_PATH": str(folder)
    }
