"""Train the embedding that tells products apart. This makes the bundled one; a catalogue needs no training."""

from itertools import islice
from random import Random

import numpy as np
import torch
from pydantic import PositiveFloat, PositiveInt

from densedet.errors import InputError, some_of
from densedet.inference.runtimes.memory import keep_freed_memory
from densedet.nets.embedder import EmbeddingNet
from densedet.options.base import Job, Outcome
from densedet.progress import track
from densedet.recognition.embedder import WHITENED
from densedet.storage.documents import require_free
from densedet.storage.location import Location
from densedet.storage.sets import PhotoSet
from densedet.training.embedding.cleaning import without_slips
from densedet.training.embedding.contrast import fit, projection
from densedet.training.embedding.export import int8_graph
from densedet.training.embedding.facings import Examples, named_groups, neighbour_groups
from densedet.training.embedding.shops import drawn_shops
from densedet.training.embedding.views import SHOPS, Batch, draw_batch
from densedet.training.embedding.whitening import features_of, whitening
from densedet.training.embedding.whole import WholeEmbedding

_CALIBRATION_BATCHES = 8
_STEPS_A_WHITENING_BATCH, _STEPS_A_SHOP = 32, 10
_FIRST_SHARE = 8
"""A first training, so many times as short, finds the slips in the labels."""


class EmbeddingJob(Job):
    named: Location
    """A set whose classes are products."""
    unnamed: Location
    """A set with boxes alone."""
    out: Location
    held_out: tuple[str, ...] = ()
    """Classes that are not learnt from, to measure the embedding on."""
    held_out_photos: tuple[str, ...] = ()
    """Patterns of the file names in `named` that are not learnt from."""
    steps: PositiveInt = 7000
    learning_rate: PositiveFloat = 0.002
    pretrained: bool = True
    seed: int = 0


class TrainedEmbedding(Outcome):
    out: Location
    products: int
    loss: float
    """The mean of the last tenth of the steps."""


def train_embedding(job: EmbeddingJob) -> TrainedEmbedding:
    require_free(job.out, overwrite=False)
    products, shelves = (PhotoSet.open(each, labelled=True) for each in (job.named, job.unnamed))
    if absent := sorted(set(job.held_out) - set(products.manifest.classes)):
        raise InputError(f"{job.named} has no class {some_of(absent)}. Check held_out.")
    named, unnamed = named_groups(products, job.held_out, job.held_out_photos), neighbour_groups(shelves)
    if not (named and unnamed):
        raise InputError(f"{job.unnamed if named else job.named} has no box that is large enough to learn from.")

    keep_freed_memory()
    torch.manual_seed(job.seed)
    count = SHOPS + job.steps // _STEPS_A_SHOP
    shops = list(track(islice(drawn_shops(shelves, job.seed), count), "Drawing scenes", count))
    first, *_ = _trained(job, Examples(named, unnamed, shops), max(job.steps // _FIRST_SHARE, 1))
    named = without_slips(named, first)
    whole, batches, losses = _trained(job, Examples(named, unnamed, shops), job.steps)
    job.out.publish(int8_graph(whole, (batch.crops[::2] for batch in batches[:_CALIBRATION_BATCHES])))
    return TrainedEmbedding(out=job.out, products=len(named), loss=float(np.mean(losses[job.steps * 9 // 10 :])))


def _trained(job: EmbeddingJob, examples: Examples, steps: int) -> tuple[WholeEmbedding, list[Batch], list[float]]:
    """With the batches that it was whitened on, and each step's loss."""
    net, head, rng = EmbeddingNet(pretrained=job.pretrained), projection(), Random(job.seed)
    losses = list(track(fit(net, head, examples, steps, job.learning_rate, job.seed), "Training", steps))
    batches = [draw_batch(rng, examples) for _ in range(2 + steps // _STEPS_A_WHITENING_BATCH)]
    shelves = features_of(net, examples.assortment())
    white = whitening(net, examples.named, batches, shelves, WHITENED)
    return WholeEmbedding(net, white, head, shelves), batches, losses
