"""A benchmark's nights: their record, the gate on speed, and MLflow."""

import csv
import json
import os
import socket
import subprocess
import sys
import time
import urllib.request
from pathlib import Path

import pytest
from PIL import Image

from tests.driving import densedet, encoded, invoke, refusal, write_files

NIGHTLY = Path(__file__).parents[2] / "workflows/nightly_sku110k.toml"
NAMES = [f"test_{number}.jpg" for number in range(14)]
MODEL = """
import time

def detect(picture):
    time.sleep({seconds})
    return [[10, 10, 40, {bottom}]], [0.9]
"""


@pytest.fixture
def desk(tmp_path, monkeypatch):
    photos = {f"images/{name}": encoded(Image.new("RGB", (96, 64), (9 * n, 0, 0))) for n, name in enumerate(NAMES)}
    labels = "".join(f"{name},10,10,40,50,object,96,64\n" for name in NAMES)
    monkeypatch.chdir(write_files(tmp_path, photos | {"annotations/annotations_test.csv": labels}))
    return tmp_path


def command(*options, seconds=0, bottom=50):
    """The model's file is written over each night."""
    Path("tonight.py").write_text(MODEL.format(seconds=seconds, bottom=bottom))
    given = "--labels", "annotations/annotations_test.csv", "--model", "tonight.py:detect", "--workers", 0
    return "nightly", "images", "--out", "nights", *given, *options


def night(*options, exits=0, **model):
    return densedet(*command(*options, **model), exits=exits)


def rows():
    return list(csv.DictReader(Path("nights/history.csv").read_text().splitlines()))


def test_the_history_tells_what_each_night_was_and_what_it_was_judged_against(desk, monkeypatch):
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(desk / "summary.md"))
    night("--tags", "commit=abc,note==1+1", "--tags", "branch=a,b")
    night("--pin", "--merger", "nms")
    night("--tags", "commit=def", bottom=25, exits=1)
    first, second, third = rows()
    assert [row["baseline"] for row in rows()] == ["", first["run"], second["run"]]
    assert (first["tag_commit"], first["tag_note"], first["tag_branch"], second["tag_commit"]) == (
        "abc",
        "'=1+1",
        "a,b",
        "",
    )
    assert (first["model"], first["merger"], second["merger"][:3]) == ("tonight.py:detect", "none", "nms")
    assert (third["coverage"], third["runtime"], third["reason"][:16]) == ("1.0", "python fp32 cpu", "Regression in AP")
    assert first["weights"] == second["weights"] != third["weights"]
    summary = (desk / "summary.md").read_text()
    assert all(f"# Night {row['run']}: {row['verdict']}" in summary for row in rows())
    assert len(list((desk / "nights/report_files/pictures").iterdir())) == len(NAMES)
    assert "NAME=VALUE" in refusal(*command("--tags", "abc"))


def test_an_earlier_releases_history_gains_its_nights_models_and_the_users_page_is_kept(desk):
    night()
    history = json.loads((desk / "nights/history.json").read_text())
    known = ("run", "verdict", "baseline", "ap", "mae", "rmse", "count_threshold", "failed_photos")
    history |= {"format_version": 1, "nights": [{key: history["nights"][0][key] for key in known}]}
    (desk / "nights/history.json").write_text(json.dumps(history))
    (desk / "nights/history.html").write_text("the team's own page")
    night()
    assert [file.read_text() for file in desk.glob("nights/*.yours-*")] == ["the team's own page"]
    assert [row["model"] for row in rows()] == ["tonight.py:detect"] * 2


def test_a_slower_model_fails_though_it_was_written_over_the_baselines(desk):
    night()
    checks = night(seconds=0.05, exits=1)["comparison"]["checks"]
    assert [check["metric"] for check in checks if not check["passed"]] == ["speed"]
    assert night("--speed-tolerance", 1e6, "--pin", seconds=0.05)["verdict"] == "passed"
    assert night()["comparison"]["checks"][-1]["run"] < 1


def test_a_baseline_whose_model_is_gone_is_said_to_be_untimed(desk):
    night()
    next((desk / "nights/models").iterdir()).unlink()
    result = invoke(*command(seconds=0.001))
    assert (result.exit_code, rows()[-1]["relative_time"]) == (0, "")
    assert "speed is not checked" in result.stderr


@pytest.mark.parametrize(("max_failed", "code", "verdict"), [(0.5, 1, "regression"), (0.01, 3, "incomplete")])
@pytest.mark.parametrize("kept_bytes", [0, -30])
def test_a_damaged_photo_is_a_failure_of_coverage_that_names_it(desk, max_failed, code, verdict, kept_bytes):
    (desk / "night.toml").write_text(f"{NIGHTLY.read_text()}max_failed = {max_failed}\n")
    command()
    run = "run", "night.toml", "--var=data=.", "--var=out=.", "--var=model=tonight.py:detect", "--workers", 0
    densedet(*run)
    (photo := desk / "images" / NAMES[3]).write_bytes(photo.read_bytes()[:kept_bytes])
    result = invoke(*run)
    assert (result.exit_code, rows()[-1]["verdict"]) == (code, verdict)
    assert all(NAMES[3] in text for text in (result.stderr, rows()[-1]["reason"]))
    checks = json.loads((desk / "nights" / rows()[-1]["run"] / "comparison.json").read_text())["checks"]
    assert "coverage" in [check["metric"] for check in checks if not check["passed"]]


def test_another_photo_under_an_old_name_is_named(desk):
    night()
    (desk / "images" / NAMES[3]).write_bytes(encoded(Image.new("RGB", (96, 64), "white")))
    assert NAMES[3] in night(exits=4)["not_comparable"]


@pytest.mark.slow
def test_the_page_of_all_nights_leads_to_each_and_a_phone_shows_the_verdict(desk, browser):
    night("--tags", "commit=<b>abc")
    night(bottom=25, exits=1)
    page = browser.new_page(viewport={"width": 375, "height": 700}, offline=True)
    page.goto((desk / "nights/history.html").as_uri())
    assert page.evaluate("document.documentElement.scrollWidth") == 375
    latest, first = page.locator("#history tr").all_inner_texts()[1:]
    assert ("regression" in latest, rows()[0]["run"] in latest, "commit: <b>abc" in first) == (True, True, True)
    page.get_by_role("link", name=rows()[1]["run"]).click()
    box = page.get_by_text("FAIL", exact=True).first.bounding_box()
    assert box["x"] + box["width"] < 375
    page.locator(".error").first.click()
    page.wait_for_selector("dialog .scene:not(.loading)")
    assert not page.locator("dialog .absent").count()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@pytest.fixture
def mlflow_server(tmp_path_factory):
    """A function that starts a real server, and its address."""
    folder, port, servers = tmp_path_factory.mktemp("mlflow"), free_port(), []

    def start():
        stores = f"--backend-store-uri=sqlite:///{folder}/runs.db", f"--artifacts-destination={folder}/artifacts"
        arguments = [sys.executable, "-m", "mlflow", "server", f"--port={port}", "--workers=1", *stores]
        environment = os.environ | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
        servers.append(subprocess.Popen(arguments, cwd=folder, env=environment, start_new_session=True))
        for _ in range(600):
            try:
                return urllib.request.urlopen(f"http://127.0.0.1:{port}/health", timeout=5).close()
            except OSError:
                assert servers[0].poll() is None
                time.sleep(0.2)
        return pytest.fail("MLflow's server did not start")

    yield start, f"http://127.0.0.1:{port}"
    for server in servers:
        os.killpg(server.pid, 9)
        server.wait()


@pytest.mark.slow
def test_mlflow_gets_each_night_once_also_one_that_it_was_down_for(desk, mlflow_server):
    from mlflow import MlflowClient

    start, address = mlflow_server
    result = invoke(*command("--mlflow", address, "--tags", "commit=abc"))
    assert (result.exit_code, "MLflow did not take" in result.stderr, len(rows())) == (0, True, 1)
    start()
    assert night("--mlflow", address, bottom=25, exits=1)["sent_to_mlflow"] == 2
    assert night("--mlflow", address)["sent_to_mlflow"] == 1

    client = MlflowClient(address)
    runs = {
        run.info.run_name: run for run in client.search_runs([client.get_experiment_by_name("densedet").experiment_id])
    }
    assert sorted(runs) == sorted(row["run"] for row in rows())
    for row in rows():
        data = runs[row["run"]].data
        assert (data.metrics["ap"], data.params["weights"]) == (float(row["ap"]), row["weights"])
        assert (data.tags["verdict"], data.tags.get("commit", "")) == (row["verdict"], row["tag_commit"])
        report = client.download_artifacts(runs[row["run"]].info.run_id, "report.html", str(desk))
        assert Path(report).read_bytes() == (desk / "nights" / row["run"] / "report.html").read_bytes()
    assert not (desk / "mlruns").exists()
