import numpy as np
import pytest

from densedet.recognition.embedder import CROP, Embedder, vectors_of
from tests.driving import densedet, refusal
from tests.packs import pack, shelf, write_shelves


def recipe(folder, held_out):
    photos = {"a.jpg": shelf("cola " * 4 + "water " * 4, "tea " * 4), "b.jpg": shelf("coffee " * 4)}
    images, labels = write_shelves(folder, photos)
    densedet("pack", images, "--labels", labels, "--out", folder / "set")
    (folder / "recipe.toml").write_text(f"""
        [[step]]
        job = "train-embedding"
        named = '{folder}/set'
        unnamed = '{folder}/set'
        out = '{folder}/products.onnx'
        steps = 2
        pretrained = false
        held_out = ["{held_out}"]
        held_out_photos = ["b*"]
    """)
    return folder / "recipe.toml"


@pytest.mark.slow
def test_a_recipe_makes_a_graph_that_the_embedder_runs(tmp_path):
    [step] = densedet("run", recipe(tmp_path, "tea"))["steps"]
    assert step["products"] == 2
    embedder = Embedder((tmp_path / "products.onnx").read_bytes())
    cola, water, again = vectors_of(embedder([pack(name).resize(CROP) for name in ("cola", "water", "cola")]))
    assert np.array_equal(cola, again)
    assert cola @ water < cola @ again == pytest.approx(1)


@pytest.mark.slow
def test_a_held_out_product_must_exist(tmp_path):
    assert "has no class tee" in refusal("run", recipe(tmp_path, "tee"))
