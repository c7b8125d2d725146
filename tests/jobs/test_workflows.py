from pathlib import Path

import pytest
from PIL import Image

from densedet.inference.predictor import Predictor
from densedet.jobs.workflow import read_workflow
from tests.driving import densedet, invoke, refusal, write_files

WORKFLOWS = Path(__file__).parents[2] / "workflows"


@pytest.mark.parametrize("file", sorted(WORKFLOWS.glob("*.toml")), ids=lambda file: file.name)
def test_the_shipped_workflows_are_valid(file):
    assert read_workflow(str(file), {})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("job = 'eval'\nset = 'a'\nout = 'b'\nworkrs = 2", "step 2: workrs: unknown key. `eval` takes"),
        ("job = 'eval'\nset = 'a'\nout = 'b'\nmerger = {name = 'nms', iuo = 0.5}", "merger.nms.iuo: unknown key"),
        ("job = 'eval'\nset = 'a'", "step 2: out: Field required"),
        ("job = 'evaluate'", "must be one of demo, audit, review, catalog"),
        ("job = 'status'\nrun = '${where}'", "a variable that [vars] lacks"),
        ("job = eval", "line 6"),
        ("job = 'demo'\n[steps]", "unknown key 'steps'"),
    ],
)
def test_a_mistake_is_named_before_any_step_runs(scenes, tmp_path, text, message):
    first = f"[[step]]\njob = 'pack'\nimages = '{scenes}/images'\nout = '{tmp_path}/set'\n"
    write_files(tmp_path, {"job.toml": f"{first}[[step]]\n{text}"})
    assert message in refusal("run", tmp_path / "job.toml")
    assert not (tmp_path / "set").exists()


@pytest.mark.slow
def test_the_ablation_runs_the_network_once_for_each_photo(scenes, tmp_path, monkeypatch):
    rows = (scenes / "labels.csv").read_text().splitlines(keepends=True)
    for split, name in (("val", "scene-000"), ("test", "scene-001")):
        write_files(tmp_path, {f"annotations/annotations_{split}.csv": "".join(row for row in rows if name in row)})
    (tmp_path / "images").symlink_to(scenes / "images")
    embeddings, candidates = [], Predictor.propose
    monkeypatch.setattr(Predictor, "propose", lambda *given: embeddings.append(1) or candidates(*given))

    variables = [f"--var=data={tmp_path}", f"--var=out={tmp_path}/out", "--var=model=bundled"]
    table = densedet("run", WORKFLOWS / "ablation_sku110k.toml", *variables)["steps"][-1]["rows"]
    ap = {row["name"]: row["metrics"]["ap"] for row in table}
    assert (len(embeddings), len(ap)) == (2, 16)
    assert ap["em, both"] > ap["nms, both"] > 0.4


@pytest.mark.slow
def test_explain_draws_three_panels(scenes, tmp_path):
    result = densedet("explain", scenes / "images/scene-000.jpg", "--out", tmp_path / "method.png")
    assert result["candidates"] > 3 * result["count"] > 0
    picture = Image.open(tmp_path / "method.png")
    assert picture.width > 2 * picture.height


def test_the_demo_says_that_its_scenes_are_generated(tmp_path):
    result = invoke("demo", "--out", tmp_path / "demo", "--scenes", 1, "--workers", 0)
    assert result.exit_code == 0
    assert "scenes are generated" in result.stdout
    assert "scenes are generated" in (tmp_path / "demo/run/report.html").read_text()
