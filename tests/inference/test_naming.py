import numpy as np

from densedet.recognition.clustering import group
from densedet.recognition.embedder import DIMENSIONS, EMBEDDING, unit
from densedet.recognition.gallery import Gallery


def scattered(rng, centres, count, similarity):
    """`count` vectors about each centre, of which any two have about that similarity."""
    noise = unit(rng.normal(size=(len(centres) * count, DIMENSIONS)))
    return unit(similarity**0.5 * np.repeat(centres, count, axis=0) + (1 - similarity) ** 0.5 * noise)


def looks_of(rng, vectors):
    embeddings = np.empty(len(vectors), EMBEDDING)
    embeddings["vector"], embeddings["layout"] = 400 * vectors, rng.integers(0, 255, embeddings["layout"].shape)
    return embeddings


def test_flavours_on_a_tidy_shelf_are_kept_apart_and_loose_views_of_one_product_are_joined():
    rng = np.random.default_rng(0)
    products = unit(rng.normal(size=(4, DIMENSIONS)))
    flavours = scattered(rng, scattered(rng, products[:1], 4, 0.65), 5, 0.9)
    expected = np.arange(20).reshape(4, 5).tolist()
    assert [each.tolist() for each in group(flavours, np.zeros(20, int))] == expected
    assert [each.tolist() for each in group(scattered(rng, products, 5, 0.58), np.arange(20) % 5)] == expected


def test_a_large_catalogue_names_its_products_and_no_stranger():
    rng = np.random.default_rng(0)
    products = unit(rng.normal(size=(1300, DIMENSIONS)))
    gallery = Gallery(list(map(str, range(1000))), [3] * 1000, looks_of(rng, scattered(rng, products[:1000], 3, 0.8)))
    names = gallery.name(looks_of(rng, scattered(rng, products[700:], 1, 0.8)))
    assert names.products == [*map(str, range(700, 1000)), *[None] * 300]
    assert gallery.name(np.empty(0, EMBEDDING)).products == []


def test_the_layout_decides_between_products_whose_vectors_are_equal():
    rng = np.random.default_rng(0)
    embeddings = looks_of(rng, np.repeat(unit(rng.normal(size=(1, DIMENSIONS))), 2, axis=0))
    assert Gallery(["lemon", "peach"], [1, 1], embeddings).name(embeddings[::-1]).products == ["peach", "lemon"]
