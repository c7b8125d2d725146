import os
import subprocess
import sys

import pytest

from densedet.jobs import catalogue
from tests.driving import densedet


@pytest.mark.parametrize("command", ["", "eval", "score", "train"])
def test_help_imports_no_heavy_library(command):
    result = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "densedet", *command.split(), "--help"],
        capture_output=True,
        text=True,
    )
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"torch", "ray", "numpy", "pyarrow"}


def test_an_internal_error_exits_5_without_a_traceback(monkeypatch):
    monkeypatch.setattr(catalogue, "perform", lambda *_: 1 / 0)
    assert densedet("status", "anywhere", exits=5)["error"].startswith("Internal error: ZeroDivisionError")


@pytest.mark.slow
def test_a_second_run_compiles_nothing(scenes, clean_run, tmp_path):
    options = {"env": os.environ | {"NUMBA_DEBUG_CACHE": "1"}, "capture_output": True, "text": True, "check": True}
    command = [sys.executable, "-m", "densedet", "eval", scenes / "set", "--out", tmp_path / "run", "--workers", "0"]
    log = subprocess.run(command, **options).stdout
    assert "data loaded" in log
    assert "data saved" not in log
