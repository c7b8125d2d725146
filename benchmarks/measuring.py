"""Measuring a function or a command in a process of its own."""

import contextlib
import json
import multiprocessing
import os
import re
import resource
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import psutil

_SURVEY_EVERY_S = 8
"""Adding up the processes' pages takes time from them."""
_ENVIRONMENT = os.environ | {"PYTHONPATH": str(Path(__file__).parents[1])}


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
    return Measured(result, round(time.process_time() - start, 2), _own_peak(os.getpid()) >> 20)


def _own_peak(process: int) -> int:
    """Linux only. `getrusage` would include the parent's peak."""
    [peak] = re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{process}/status").read_text())
    return int(peak) << 10


class Command(NamedTuple):
    output: Any
    """The JSON that it printed."""
    seconds: float
    cpu_seconds: float
    peak_mib: int
    """Of all its processes together, with shared pages counted once, or of the first if that is more."""


def run_module(module: str, *arguments: object) -> Command:
    started, before, peak = time.monotonic(), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]), 0
    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as log:
        process = psutil.Popen(
            [sys.executable, "-m", module, *map(str, arguments)], stdout=output, stderr=log, env=_ENVIRONMENT
        )
        surveyed = started
        while (code := process.poll()) is None:
            with contextlib.suppress(ValueError):  # it has just ended
                peak = max(peak, _own_peak(process.pid))
            if time.monotonic() - surveyed > _SURVEY_EVERY_S:
                peak, surveyed = max(peak, _memory(process)), time.monotonic()
            time.sleep(0.05)
        seconds, cpu = time.monotonic() - started, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
        output.seek(0), log.seek(0)
        if code:
            raise RuntimeError(f"{module} {arguments} failed:\n{log.read().decode()[-3000:]}")
        printed = output.read().decode()
        return Command(json.loads(printed.splitlines()[-1]), round(seconds, 2), round(cpu, 2), peak >> 20)


def _memory(root: psutil.Process) -> int:
    total = 0
    with contextlib.suppress(psutil.Error):
        for process in [root, *root.children(recursive=True)]:
            with contextlib.suppress(psutil.Error):
                total += process.memory_full_info().pss
    return total
