"""The commands on the manual's first pages run as they are written, and its links lead somewhere."""

import re
import shlex
import shutil
import sys
from pathlib import Path

import pytest

from tests.driving import invoke

ROOT = Path(__file__).parents[1]
PAGES = [*ROOT.glob("*.md"), *(ROOT / "docs").glob("*.md")]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def run_commands(page, first_blocks=None):
    lines = "".join(blocks(page, "console")[:first_blocks]).replace("\\\n", " ").splitlines()
    commands = [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("densedet ")]
    assert commands
    for arguments in commands:
        result = invoke(*arguments)
        assert result.exit_code in ((0, 1) if arguments[0] == "compare" else (0,)), (arguments, result.stderr)
        if "--out" in arguments:
            assert Path(arguments[arguments.index("--out") + 1]).exists()


@pytest.fixture
def desk(scenes, tmp_path, monkeypatch):
    """The working directory that the pages assume: photos/ and labels.csv."""
    shutil.copytree(scenes / "images", tmp_path / "photos", ignore=shutil.ignore_patterns("scene-00[2-9].jpg"))
    lines = (scenes / "labels.csv").read_text().splitlines(keepends=True)
    (tmp_path / "labels.csv").write_text("".join(line for line in lines if not re.match("scene-00[2-9]", line)))
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.mark.slow
@pytest.mark.parametrize("page", ["docs/audit.md", "docs/labelling.md", "docs/products.md", "docs/errors.md"])
def test_a_pages_commands_run(desk, page):
    run_commands(page)


@pytest.mark.slow
def test_adapting_and_calibrating_run(desk, monkeypatch):
    monkeypatch.setattr("densedet.training.budget.Budget.for_training", lambda *_: 0.001)
    monkeypatch.setattr("densedet.jobs.train.material.LARGE_NAME", "bundled")  # spares the download
    run_commands("docs/training.md", first_blocks=3)


@pytest.mark.slow
def test_a_planogram_is_checked(tmp_path, monkeypatch):
    from tests.packs import shelf, write_shelves

    write_shelves(tmp_path, {"a.jpg": shelf("cola cola cola lemonade lemonade", "tea tea tea tea")})
    (tmp_path / "images").rename(tmp_path / "photos")
    (tmp_path / "range.csv").write_text("product\ncola\n")
    (tmp_path / "plan.csv").write_text(blocks("docs/planograms.md", "csv")[1])
    monkeypatch.chdir(tmp_path)
    run_commands("docs/planograms.md")
    assert (tmp_path / "audit" / "compliance.csv").read_text().count("\n") == 10


@pytest.mark.slow
def test_any_detector_runs(desk, monkeypatch):
    import torch
    import torchvision

    from tests.inference.small_detr import small_detr

    small_detr(desk / "hub", "facebook/detr-resnet-50")
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(desk / "hub"))
    network = torchvision.models.get_model("ssdlite320_mobilenet_v3_large", weights_backbone=None, num_classes=2)
    torch.save(network.state_dict(), "mine.pth")
    (desk / "mine.py").write_text(blocks("docs/any-detector.md", "python")[0])
    monkeypatch.setattr(sys, "path", [*sys.path])
    try:
        run_commands("docs/any-detector.md")
    finally:
        sys.modules.pop("mine", None)


@pytest.mark.slow
def test_an_exported_model_runs(desk, capsys):
    run_commands("docs/onnx.md")
    exec(blocks("docs/onnx.md", "python")[0], {})
    assert int(capsys.readouterr().out.split()[0]) > 20


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target in re.findall(r"\]\((?!https?:)([^)]+)\)", page.read_text()):
        name, _, anchor = target.partition("#")
        file = page.parent / name if name else page
        assert file.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", file.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings], target
