"""Whole commands in processes of their own, disturbed midway."""

import contextlib
import json
import os
import re
import signal
import subprocess
import sys
import uuid

import psutil
import pytest

from tests.driving import densedet, finish, launch, refusal, wait_for
from tests.pipeline.namespaces import isolated

pytestmark = pytest.mark.slow


class Evaluation:
    """An `eval` on an embedded Ray, whose processes are known by a mark in their environment."""

    def __init__(self, photos, out):
        self.out, self._mark = out, uuid.uuid4().hex
        self.command = ["eval", photos, "--out", out]

    def start(self, *options, prefix=()):
        temp = self.out.with_name("a-temporary-folder-too-long-for-a-socket")
        temp.mkdir(exist_ok=True)
        bare = {name: value for name, value in os.environ.items() if not name.startswith("RAY_")}
        environment = bare | {"TEST_MARK": self._mark, "TMPDIR": str(temp), "SPT_NOENV": "1"}
        self.driver = launch(*self.command, "--workers", 1, *options, prefix=prefix, env=environment)

    def processes(self):
        marked = (
            p for p in psutil.process_iter(["environ"]) if (p.info["environ"] or {}).get("TEST_MARK") == self._mark
        )
        return list(marked)

    def actor_midway(self):
        wait_for(lambda: list(self.out.glob("store/detect-*/*.parquet")))
        below = psutil.Process(self.driver.pid).children(recursive=True)
        [actor] = [process for process in below if process.name().startswith("ray::Actor")]
        return actor

    def resume(self):
        return densedet(*self.command, "--workers", 0)


@pytest.fixture
def evaluation(six_shards, tmp_path):
    evaluation = Evaluation(six_shards, tmp_path / "run")
    yield evaluation
    for process in evaluation.processes():
        with contextlib.suppress(psutil.NoSuchProcess):
            process.kill()


def test_an_actor_killed_then_another_hung(evaluation, clean_run):
    evaluation.start("--shard-timeout", 20)
    first = evaluation.actor_midway()
    first.kill()
    assert any("its worker died" in line for line in evaluation.driver.stderr)

    done = len(list(evaluation.out.glob("store/detect-*/*.parquet")))
    wait_for(lambda: len(list(evaluation.out.glob("store/detect-*/*.parquet"))) > done)
    evaluation.actor_midway().suspend()
    assert any("gave no answer in 20 s" in line for line in evaluation.driver.stderr)

    result = finish(evaluation.driver)
    assert (result["metrics"], result["images"]) == (clean_run["metrics"], clean_run["images"])
    assert not evaluation.processes()


def test_a_second_driver_is_refused_and_a_killed_one_resumes(evaluation, clean_run):
    evaluation.start()
    evaluation.actor_midway().suspend()
    assert len(evaluation.processes()) > 3
    wait_for(lambda: densedet("status", evaluation.out)["shards_done"])  # progress is written after the part
    status = densedet("status", evaluation.out)
    assert (status["state"], status["images"]["expected"]) == ("running", 6)
    assert 0 < status["shards_done"] < 6
    assert status["photos_per_second"] > 0
    assert "Another densedet is working" in refusal(*evaluation.command, "--workers", 0)

    evaluation.driver.kill()
    evaluation.driver.wait()
    assert densedet("status", evaluation.out)["state"] == "stopped"
    assert evaluation.resume()["metrics"] == clean_run["metrics"]
    assert densedet("status", evaluation.out)["state"] == "finished"


def test_ctrl_c_leaves_no_process_and_resumes(evaluation, clean_run):
    evaluation.start()
    evaluation.actor_midway()
    os.killpg(evaluation.driver.pid, signal.SIGINT)
    assert "resumes" in finish(evaluation.driver, exits=130)["error"]
    assert not evaluation.processes()
    assert evaluation.resume()["metrics"] == clean_run["metrics"]


def test_the_embedded_ray_listens_and_connects_on_loopback_only(evaluation, tmp_path):
    trace = [
        "strace",
        "-f",
        "-qq",
        "--seccomp-bpf",
        "-e",
        "trace=bind,connect,sendto,sendmsg",
        "-o",
        tmp_path / "calls",
    ]
    evaluation.start(prefix=[*isolated("strace"), *trace])
    finish(evaluation.driver)
    addresses = re.findall(r'(?:inet_addr\(|inet_pton\(AF_INET6, )"(.*?)"', (tmp_path / "calls").read_text())
    assert len(addresses) > 10
    assert set(addresses) <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}


def test_a_full_disk_exits_3_and_resumes_once_freed(six_shards, clean_run, tmp_path):
    run = f"{sys.executable} -m densedet eval {six_shards} --out {tmp_path}/run --workers 0 --json"
    script = f"head -c 7200K /dev/zero > {tmp_path}/filler; {run}; rm {tmp_path}/filler; {run}"
    small_disk = isolated(setup=f"mount -t tmpfs -o size=8000k tmpfs {tmp_path}")
    result = subprocess.run([*small_disk, "sh", "-c", script], capture_output=True, text=True)
    full, freed = map(json.loads, result.stdout.splitlines())
    assert (full["exit_code"], full["error"][:16]) == (3, "The disk is full")
    assert freed["images"]["reused"] > 0
    assert freed["metrics"] == clean_run["metrics"]
