import numpy as np

from densedet.recognition.clustering import group
from densedet.recognition.embedder import DIMENSIONS, EMBEDDING, unit
from densedet.recognition.gallery import Gallery
from densedet.recognition.sheets import Sheets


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


def test_a_confirmed_facing_names_its_like_and_leaves_a_siblings_facings_alone():
    """All facings share the shelf's own look, which no pack shot has."""
    rng = np.random.default_rng(0)
    brand, on_shelf, new = unit(rng.normal(size=(3, 1, DIMENSIONS)))
    packs = scattered(rng, brand, 2, 0.7)
    facings = looks_of(rng, scattered(rng, unit(np.vstack([packs, new]) + on_shelf), 5, 0.9))
    gallery = Gallery(["lemon", "peach"], [1, 1], looks_of(rng, packs))
    assert gallery.name(facings).products == ["lemon"] * 5 + ["peach"] * 5 + [None] * 5
    learnt = gallery.with_confirmed(["lemon", "cola"], facings[[0, 10]])
    assert learnt.name(facings).products == ["lemon"] * 5 + ["peach"] * 5 + ["cola"] * 5
    pooled = Gallery(learnt.names, [2, 1, 1], learnt.embeddings)
    assert pooled.name(facings).products[5:10] == ["lemon"] * 5


def test_sheets_hold_one_flavour_and_the_commonest_comes_first():
    rng = np.random.default_rng(0)
    lemon, peach = scattered(rng, unit(rng.normal(size=(1, DIMENSIONS))), 2, 0.8)[:, None]
    other = unit(rng.normal(size=(1, DIMENSIONS)))
    vectors = np.vstack([scattered(rng, centre, count, 0.9) for centre, count in ((other, 3), (lemon, 30), (peach, 8))])
    unknown = Gallery().name(looks_of(rng, vectors))
    first, second = Sheets(vectors, np.zeros(41, int)).best_first(unknown, np.ones(41, bool))
    assert (set(first.members) <= set(range(3, 33)), len(first.members) > 15, sorted(second.members)) == (
        True,
        True,
        [0, 1, 2],
    )
