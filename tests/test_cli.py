import subprocess
import sys

import pytest

from densedet.jobs import catalogue
from tests.driving import densedet


def imports_of(*arguments):
    command = [sys.executable, "-X", "importtime", "-m", "densedet", *arguments]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    return {line.rpartition("|")[2].strip() for line in log.splitlines()}


@pytest.mark.parametrize("command", ["", "eval", "score", "train"])
def test_help_imports_no_heavy_library(command):
    imported = imports_of(*command.split(), "--help")
    assert "typer" in imported
    assert not imported & {"torch", "ray", "numpy", "pyarrow"}


def test_an_internal_error_exits_5_without_a_traceback(monkeypatch):
    monkeypatch.setattr(catalogue, "perform", lambda *_: 1 / 0)
    assert densedet("status", "anywhere", exits=5)["error"].startswith("Internal error: ZeroDivisionError")


@pytest.mark.slow
@pytest.mark.parametrize("command", ["eval", "audit"])
def test_a_small_job_imports_no_slow_library(scenes, clean_run, tmp_path, command):
    for out in ("compiles", "finds it compiled"):
        imported = imports_of(command, scenes / "set", "--out", tmp_path / out)
    assert "onnxruntime" in imported
    assert not imported & {"torch", "timm", "ray", "numba", "matplotlib", "rich", "pandas.core"}
