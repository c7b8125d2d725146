"""Measuring a function in a process of its own."""

import multiprocessing
import re
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple


class Measured(NamedTuple):
    result: Any
    cpu_seconds: float
    peak_mib: int


def measure(function: Callable[..., Any], *arguments: Any) -> Measured:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_measured, function, *arguments).result()


def _measured(function: Callable[..., Any], *arguments: Any) -> Measured:
    start = time.process_time()
    result = function(*arguments)
    # Linux only. `getrusage` would include the parent's peak.
    [peak] = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    return Measured(result, round(time.process_time() - start, 2), int(peak) >> 10)
