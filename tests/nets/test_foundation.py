"""The large model, over a DINOv2 of random weights: no test fetches the real one."""

import hashlib

import numpy as np
import pytest
import torch

from densedet.nets import dinov2
from tests.driving import densedet, refusal, write_files
from tests.packs import shelf, write_shelves

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def published(tmp_path_factory):
    from transformers import Dinov2Config, Dinov2Model

    torch.manual_seed(0)
    network = Dinov2Model(Dinov2Config(hidden_size=384, num_attention_heads=6, image_size=518)).eval()
    network.save_pretrained(folder := tmp_path_factory.mktemp("dinov2"))
    return network, folder


@pytest.fixture(autouse=True)
def backbone(published, monkeypatch):
    monkeypatch.setenv(dinov2.FOLDER_VARIABLE, str(published[1]))
    monkeypatch.setattr(dinov2, "SHA256", hashlib.sha256((published[1] / dinov2.FILE).read_bytes()).hexdigest())
    dinov2._network.cache_clear()
    yield
    dinov2._network.cache_clear()


def test_its_tokens_are_those_of_transformers(published):
    windows = torch.randn(1, 3, 224, 224)
    with torch.no_grad():
        states = published[0](windows, output_hidden_states=True).hidden_states
    expected = torch.cat([torch.layer_norm(states[block + 1][:, 1:], (384,)) for block in dinov2.BLOCKS], dim=2)
    torch.testing.assert_close(dinov2.patch_tokens(windows, torch.float32).flatten(1, 2), expected, atol=1e-3, rtol=0)


@pytest.mark.parametrize("cells", [(3, 5), (16, 16), (17, 45)])
def test_each_cell_gets_the_token_of_its_own_patch(monkeypatch, cells):
    from densedet.nets.foundation import _features

    def patch_means(windows, dtype):
        return torch.nn.functional.avg_pool2d(windows, dinov2.PATCH).permute(0, 2, 3, 1)

    monkeypatch.setattr(dinov2, "patch_tokens", patch_means)
    expected = torch.rand(2, 3, *cells)
    images = torch.nn.functional.interpolate(expected, scale_factor=16)
    torch.testing.assert_close(_features(images, torch.Size(cells), torch.float32), expected)


def test_it_runs_trains_further_and_audits(scenes, tmp_path):
    photos, labels, out = tmp_path / "photos", scenes / "labels.csv", tmp_path / "mine.safetensors"
    photos.mkdir()
    (photos / "scene-000.jpg").write_bytes((scenes / "images/scene-000.jpg").read_bytes())
    assert densedet("eval", photos, "--model", "bundled-large", "--out", tmp_path / "run")["images"]["scored"] == 1
    steps = ["--steps", 1, "--batch-size", 1]
    densedet("train", photos, "--labels", labels, "--only-present", "--init", "bundled-large", *steps, "--out", out)
    assert out.stat().st_size < 10 << 20
    assert densedet("audit", photos, "--model", out, "--out", tmp_path / "audit")["runtime"]["engine"] == "torch"


def test_another_file_or_none_is_refused(scenes, tmp_path, monkeypatch):
    command = ["eval", scenes / "set", "--model", "bundled-large", "--out", tmp_path / "run"]
    monkeypatch.setattr(dinov2, "SHA256", "0")
    assert "is not the file of facebook/dinov2-small" in refusal(*command)
    monkeypatch.delenv(dinov2.FOLDER_VARIABLE)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    assert "name the folder in DENSEDET_DINOV2" in refusal(*command)


def test_a_student_comes_to_answer_as_its_teacher_does():
    from densedet.inference.loading import open_model
    from densedet.training.distillation import Teacher
    from densedet.training.scenes import draw_scene

    torch.manual_seed(0)
    student = open_model("bundled").detector().eval()
    teacher = Teacher(open_model("bundled-large").detector(), student, torch.device("cpu"))
    pictures = torch.tensor(np.array(draw_scene(0).image.crop((200, 300, 520, 620))))[None]
    taught, optimiser, seen = teacher.answer(pictures), torch.optim.Adam(student.parameters(), 3e-4), []
    for _ in range(8):
        seen.append(terms := teacher.loss(student(pictures), taught))
        optimiser.zero_grad()
        sum(terms.values()).backward()
        optimiser.step()
    assert all(seen[-1][name] < seen[0][name] for name in ("taught objectness", "taught box", "features"))


def test_a_workflow_takes_a_teacher_that_has_a_foundation(scenes, tmp_path):
    step = f"[[step]]\njob = 'train'\nset = '{scenes}/set'\nout = '{tmp_path}/mine'\ninit = 'bundled'\nsteps = 1\n"
    for name in ("bundled", "bundled-large"):
        write_files(tmp_path, {f"{name}.toml": f"{step}batch_size = 1\nteacher = '{name}'"})
    assert "needs a foundation" in refusal("run", tmp_path / "bundled.toml")
    assert densedet("run", tmp_path / "bundled-large.toml")["steps"][0]["steps"] == 1


def test_a_teacher_is_refused_a_student_of_several_classes(tmp_path):
    images, labels = write_shelves(tmp_path, {"a.jpg": shelf("cola water tea")})
    step = f"job = 'train'\nset = '{images}'\nlabels = '{labels}'\nout = '{tmp_path}/mine'\nteacher = 'bundled-large'"
    assert "class_agnostic" in refusal("run", write_files(tmp_path, {"a.toml": f"[[step]]\n{step}"}) / "a.toml")
