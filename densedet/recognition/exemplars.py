"""The embeddings of some products' pictures, and how like them a facing is."""

import numpy as np

from densedet.boxes import Ints
from densedet.recognition.embedder import Embeddings, Vectors, unit, vectors_of

SHORTLIST = 6
_BLOCK = 256


class Exemplars:
    """Products go by number, and some may have none."""

    def __init__(self, counts: Ints, embeddings: Embeddings) -> None:
        """The first `counts[0]` of `embeddings` show product 0, and so on."""
        self.counts, self.embeddings, self.starts = counts, embeddings, np.cumsum(counts) - counts
        self.products, self.owners = np.flatnonzero(counts), np.repeat(np.arange(len(counts)), counts)
        self.sums = np.zeros((len(counts), embeddings["vector"].shape[1]), np.float32)
        if len(embeddings):
            self.sums[self.products] = np.add.reduceat(vectors_of(embeddings), self.starts[self.products])
        self.centres = unit(self.sums)
        self._shown_centres = self.centres[self.products].T.copy()
        self._lengths = np.linalg.norm(embeddings["vector"].astype(np.float32), axis=1).clip(1e-12)

    def shortlist(self, facings: Vectors) -> tuple[Ints, Vectors]:
        """For each facing, the few products that it is most like, best first, and its `similarities` to them.

        Only the nearest centres' pictures are compared, which keeps a large catalogue quick.
        """
        products = np.empty((len(facings), min(SHORTLIST, len(self.products))), np.int64)
        for block in _blocks(facings):
            products[block] = self.products[highest(facings[block] @ self._shown_centres, products.shape[1])]
        similarities = self.similarities(facings, products)
        order = np.argsort(-similarities, axis=1, kind="stable")
        return np.take_along_axis(products, order, 1), np.take_along_axis(similarities, order, 1)

    def similarities(self, facings: Vectors, products: Ints) -> Vectors:
        """N x K, as `products`: the mean of that to its pictures' centre and to the nearest. NaN without pictures."""
        found = np.full(products.shape, np.nan, np.float32)
        for block in _blocks(facings):
            own, has_any = products[block], self.counts[products[block]] > 0
            if len(wanted := np.unique(own[has_any])):
                both = (self.to_nearest(facings[block], wanted) + facings[block] @ self.centres[wanted].T) / 2
                found[block][has_any] = both[has_any.nonzero()[0], np.searchsorted(wanted, own[has_any])]
        return found

    def to_nearest(self, facings: Vectors, products: Ints) -> Vectors:
        """Facings x products: the similarity to each one's nearest picture."""
        pictures, firsts = self.pictures_of(products)
        vectors = self._vectors(pictures)
        return np.concatenate([np.maximum.reduceat(facings[at] @ vectors.T, firsts, axis=1) for at in _blocks(facings)])

    def nearest(self, facings: Vectors, products: Ints) -> tuple[Ints, Vectors]:
        """For each facing, the place of the nearest picture of its own of `products`, and its similarity to that."""
        places, similarities = np.empty(len(facings), np.int64), np.empty(len(facings), np.float32)
        for product in np.unique(products):
            own, pictures = products == product, self.pictures_of(np.array([product]))[0]
            table = facings[own] @ self._vectors(pictures).T
            places[own], similarities[own] = pictures[table.argmax(axis=1)], table.max(axis=1)
        return places, similarities

    def pictures_of(self, products: Ints) -> tuple[Ints, Ints]:
        """Their places, product by product, and where each product's start."""
        counts = self.counts[products]
        firsts = np.cumsum(counts) - counts
        return np.arange(counts.sum()) + np.repeat(self.starts[products] - firsts, counts), firsts

    def _vectors(self, pictures: Ints) -> Vectors:
        return np.asarray(self.embeddings["vector"][pictures] / self._lengths[pictures, None])


def highest(values: np.ndarray, count: int) -> Ints:
    """The columns of each row's few highest values, in order. This is several times as quick as `argpartition`."""
    left, rows, columns = values.copy(), np.arange(len(values)), np.empty((len(values), count), np.int64)
    for place in range(count):
        columns[:, place] = left.argmax(axis=1)
        left[rows, columns[:, place]] = -np.inf
    return columns


def nearest_other(vectors: Vectors, some: Ints | None = None) -> tuple[Ints, Vectors]:
    """For each, or for those at `some` places, the place of the likest other and its similarity."""
    some = np.arange(len(vectors)) if some is None else some
    nearest, similarity = np.empty(len(some), np.int64), np.empty(len(some), np.float32)
    for block in _blocks(some):
        table, rows = vectors[some[block]] @ vectors.T, np.arange(len(some[block]))
        table[rows, some[block]] = -np.inf
        nearest[block] = table.argmax(axis=1)
        similarity[block] = table[rows, nearest[block]]
    return nearest, similarity


def _blocks(rows: np.ndarray) -> list[slice]:
    return [slice(start, start + _BLOCK) for start in range(0, len(rows), _BLOCK)]
