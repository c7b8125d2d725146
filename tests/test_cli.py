import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from densedet.jobs import registry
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
    monkeypatch.setattr(registry, "perform", lambda *_: 1 / 0)
    assert densedet("status", "anywhere", exits=5)["error"].startswith("Internal error: ZeroDivisionError")


@pytest.mark.slow
@pytest.mark.parametrize("command", ["eval", "audit"])
def test_a_small_job_imports_no_slow_library(scenes, clean_run, tmp_path, command):
    for out in ("compiles", "finds it compiled"):
        imported = imports_of(command, scenes / "set", "--out", tmp_path / out)
    assert "onnxruntime" in imported
    assert not imported & {"torch", "timm", "ray", "matplotlib", "rich", "pandas.core"}


@pytest.mark.slow
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGHUP])
@pytest.mark.parametrize("library", ["typer", "pydantic", "numpy", "pyarrow"])
def test_an_interrupt_during_start_up_prints_no_traceback(tmp_path, stop, library):
    script = f"""
import os, signal, sys
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGHUP, signal.SIG_DFL)
sys.addaudithook(lambda event, what: event == "import" and what[0] == "{library}" and os.kill(os.getpid(), {stop}))
from densedet.__main__ import main
main()
"""
    result = subprocess.run([sys.executable, "-c", script, "status", tmp_path], capture_output=True, text=True)
    assert "Traceback" not in result.stderr
    assert result.returncode == 130 or (library in ("typer", "pydantic") and result.returncode == -signal.SIGHUP)


def test_a_reader_that_leaves_early_is_no_failure():
    run = Path(__file__).parent / "stored/v2/run"
    reader, writer = os.pipe()
    os.close(reader)
    result = subprocess.run([sys.executable, "-m", "densedet", "status", run], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (result.returncode, result.stderr) == (0, b"")
