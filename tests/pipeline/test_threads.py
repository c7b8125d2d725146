"""Work in the driver's own threads, and what a call leaves of its process."""

import json
import os
import signal
import subprocess
import sys

import pytest

from densedet.pipeline.frame_tasks import FrameTask
from tests.driving import densedet, finish, launch, wait_for, write_files
from tests.pipeline.grids import grid

HANGING = """
import pathlib, time

def detect(image):
    if image.width == 80:
        pathlib.Path(__file__).with_name("hangs").touch()
        time.sleep(3600)
    return [[1, 1, 9, 9]], [0.9]
"""


@pytest.fixture
def hanging(tmp_path):
    write_files(tmp_path, {"mine.py": HANGING, "photos/a.bmp": grid(1, (80, 60)), "photos/b.bmp": grid(2)})
    model = ["--model", f"{tmp_path}/mine.py:detect", "--count-threshold", 0.5]
    return ["eval", tmp_path / "photos", "--out", tmp_path / "run", *model]


@pytest.mark.slow
def test_a_photo_that_hangs_fails_alone_and_the_command_ends(hanging):
    result = finish(launch(*hanging, "--shard-timeout", 3), exits=3)
    assert result["failures"] == {"a.bmp": "its worker gave no answer in 3 s, on each of 2 tries"}


@pytest.mark.slow
def test_a_hang_does_not_outlast_sigterm(hanging, tmp_path):
    process = launch(*hanging)
    wait_for((tmp_path / "hangs").exists)
    process.send_signal(signal.SIGTERM)
    assert finish(process, exits=130)["exit_code"] == 130


@pytest.mark.parametrize(("device", "sizes"), [("cpu", range(20, 60)), ("cuda", [2])])
def test_tasks_are_sized_by_the_workers_that_there_are(tmp_path, model, monkeypatch, device, sizes):
    tasks, run = [], FrameTask.run
    monkeypatch.setattr(FrameTask, "run", lambda task, worker: tasks.append(task) or run(task, worker))
    monkeypatch.setattr("densedet.pipeline.workers.pick_device", lambda _: device)
    photos = write_files(tmp_path / "photos", {f"{number}.bmp": grid(number) for number in range(114)})
    densedet(
        "eval", photos, "--out", tmp_path / "run", "--workers", 0, "--threads-per-worker", 16 if device == "cuda" else 4
    )
    assert len(tasks) in sizes


@pytest.mark.slow
def test_calls_on_ray_leave_their_process_as_it_was(scenes):
    script = """
import json, os, sys

def state():
    return dict(os.environ) | {"hook": id(sys.excepthook)}

before = state()
import densedet
counts = [densedet.evaluate(sys.argv[1], workers=1).objects, densedet.audit(sys.argv[1], workers=1).images.ok]
counts.append(len(densedet.load_model(precision="fp32").predict(sys.argv[1] + "/scene-000.jpg")))
print(json.dumps([all(counts), sorted(name for name, _ in before.items() ^ state().items())]))
"""
    environment = {name: value for name, value in os.environ.items() if not name.startswith("RAY_")}
    done = subprocess.run(
        [sys.executable, "-c", script, scenes / "images"], env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout) == [True, []]
