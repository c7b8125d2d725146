import numpy as np

from densedet.recognition.clustering import group
from densedet.recognition.embedder import DIMENSIONS, EMBEDDING, unit
from densedet.recognition.gallery import Gallery
from densedet.recognition.queries import Queries
from densedet.recognition.sheets import Sheets


def scattered(rng, centres, count, similarity):
    """`count` vectors about each centre, of which any two have about that similarity."""
    noise = unit(rng.normal(size=(len(centres) * count, DIMENSIONS)))
    return unit(similarity**0.5 * np.repeat(centres, count, axis=0) + (1 - similarity) ** 0.5 * noise)


def looks_of(rng, vectors):
    embeddings = np.empty(len(vectors), EMBEDDING)
    embeddings["vector"] = 127 * vectors / np.abs(vectors).max(axis=1, keepdims=True)
    embeddings["layout"] = rng.integers(0, 255, embeddings["layout"].shape)
    return embeddings


def of_one_design(rng, vectors, banded=()):
    """Those at the `banded` places have a red band."""
    embeddings = looks_of(rng, vectors)
    embeddings["layout"] = rng.integers(100, 110, embeddings["layout"].shape)
    embeddings["layout"][list(banded), 10:14] = (200, 30, 30)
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
    facings = of_one_design(rng, vectors)
    first, second = Sheets(Queries(facings)).best_first(Gallery().name(facings), np.ones(41, bool))
    assert (set(first.members) <= set(range(3, 33)), len(first.members) > 15, sorted(second.members)) == (
        True,
        True,
        [0, 1, 2],
    )


def test_a_sheet_leaves_out_a_flavour_that_differs_only_in_a_band():
    rng = np.random.default_rng(0)
    facings = of_one_design(rng, scattered(rng, unit(rng.normal(size=(1, DIMENSIONS))), 10, 0.9), banded=(2, 5, 6))
    first = next(Sheets(Queries(facings)).best_first(Gallery().name(facings), np.ones(10, bool)))
    assert sorted(first.members) == [0, 1, 3, 4, 7, 8, 9]


def test_a_confirmed_name_spreads_through_its_block_and_no_further():
    """All are too unlike to be named by likeness alone. The fifth has other colours, and the last two stand apart."""
    rng = np.random.default_rng(0)
    axes = np.eye(DIMENSIONS, dtype=np.float32)
    facings = of_one_design(rng, unit(axes[:8] + axes[-1]), banded=[4])
    boxes = np.array([(50 * at, 0, 50 * at + 48, 80) for at in (0, 1, 2, 3, 4, 5, 20, 21)], float)
    gallery = Gallery().with_confirmed(["cola"], facings[:1])
    assert gallery.name(facings).products == ["cola", *[None] * 7]
    assert gallery.name(facings, boxes).products == [*["cola"] * 4, None, "cola", None, None]


def test_a_name_reaches_further_in_a_pile_than_along_a_row():
    """Each is 0.38 like the others. Beside it in a row, that is another flavour. In a pile it is the same fruit."""
    axes = np.eye(DIMENSIONS, dtype=np.float32)
    facings = of_one_design(np.random.default_rng(0), unit(axes[:6] + 0.78 * axes[-1]))
    row = np.array([(50 * at, 0, 50 * at + 48, 48) for at in range(6)], float)
    gallery = Gallery().with_confirmed(["apple"], facings[:1])
    assert gallery.name(facings, row).products == ["apple", *[None] * 5]
    assert gallery.name(facings, row + np.outer(range(6), (0, 12, 0, 12))).products == ["apple"] * 6


def test_a_flavour_of_other_colours_does_not_take_a_confirmed_name():
    rng = np.random.default_rng(0)
    facings = of_one_design(rng, scattered(rng, unit(rng.normal(size=(1, DIMENSIONS))), 3, 0.62), banded=[2])
    assert Gallery().with_confirmed(["cola"], facings[:1]).name(facings).products == ["cola", "cola", None]
