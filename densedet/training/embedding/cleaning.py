"""Leaving out the facings that are labelled as a sibling. A long training would learn such slips by heart."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from densedet.training.embedding.facings import Group
from densedet.training.embedding.views import as_labelled

_SIBLINGS = 0.35
"""The similarity of two products' centres from which labellers mix them up. A facing that merely looks like some
stranger, as a bottle's back does, is what there is to learn."""
_ROUNDS = 3


@torch.no_grad()
def without_slips(named: Sequence[Group], embed: nn.Module) -> list[Group]:
    """`embed` is of a short training, which has learnt what most labels say and no more."""
    crops = (torch.from_numpy(np.stack(list(map(as_labelled, group.patches)))) for group in named)
    vectors = [functional.normalize(embed.eval()(own)) for own in crops]
    kept = [torch.ones(len(own), dtype=torch.bool) for own in vectors]
    for _ in range(_ROUNDS):
        centres = functional.normalize(
            torch.stack([own[sound].sum(0) for own, sound in zip(vectors, kept, strict=True)])
        )
        nearest = [(own @ centres.T).argmax(1) for own in vectors]
        kept = [(own == at) | (centres[own] @ centres[at] < _SIBLINGS) for at, own in enumerate(nearest)]
    groups = (
        replace(group, patches=list(compress(group.patches, own))) for group, own in zip(named, kept, strict=True)
    )
    return [group for group in groups if len(group.patches) > 1]
