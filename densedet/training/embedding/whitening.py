"""Layers that are solved for. They shrink the ways in which views of one product differ, and even out the others."""

from collections.abc import Iterable, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from densedet.nets.embedder import EmbeddingNet
from densedet.training.embedding.facings import Group
from densedet.training.embedding.views import Batch, as_labelled

_REAL_SHARE = 0.4
"""Of the variation within a product. The rest is that of the drawn views."""
_SHRINKAGE = 0.3
_EVENING = 0.8
"""How far the components are made equally strong, from 0 to 1. The strongest tell the training products apart, and
would give those higher similarities than new ones get, so that no one threshold suited both."""

_FLOOR = 1
"""As a share of their mean strength, what `evening` adds to each component's, so that the weakest stay weak."""
_AT_ONCE = 256


@torch.no_grad()
def features_of(net: EmbeddingNet, patches: Sequence[np.ndarray]) -> Tensor:
    """N x `FEATURES`, of the facings as they were labelled."""
    crops = torch.from_numpy(np.stack(list(map(as_labelled, patches))))
    return torch.cat([net.eval()(some) for some in crops.split(_AT_ONCE)])


@torch.no_grad()
def whitening(
    net: EmbeddingNet, named: Sequence[Group], batches: Iterable[Batch], shelves: Tensor, dimensions: int
) -> nn.Linear:
    """Within-class covariance normalisation (Hatch et al., 2006), then the principal components of `shelves`.

    Those are the features of many products, as photos show them. Recoloured views would give other components, and
    leave the plain packs of a real shop close to each other.
    """
    real = [features_of(net, group.patches) for group in named]
    drawn = [views for batch in batches for views in _by_product(net, batch)]
    spread = torch.cat(drawn).std(0)
    scale = 1 / (spread + 0.1 * spread.mean())
    within = (_REAL_SHARE * _within(real) + (1 - _REAL_SHARE) * _within(drawn)) * scale.outer(scale)
    variances, axes = torch.linalg.eigh(within)
    white = scale[:, None] * axes / (variances + _SHRINKAGE * variances.mean()).sqrt()
    variances, axes = torch.linalg.eigh(white.T @ shelves.T.cov() @ white)
    strengths = variances[-dimensions:].clip(1e-6 * variances[-1]).sqrt()
    return _centred(white @ (axes[:, -dimensions:] / strengths**_EVENING), shelves)


def evening(vectors: Tensor) -> nn.Linear:
    """The layer that evens out these vectors' components. What two parts of them both say then counts once."""
    variances, axes = torch.linalg.eigh(vectors.T.cov())
    return _centred(axes / (variances + _FLOOR * variances.mean()).sqrt() @ axes.T, vectors)


@torch.no_grad()
def _centred(matrix: Tensor, inputs: Tensor) -> nn.Linear:
    """The layer that takes away the mean of `inputs`, and multiplies by `matrix`, which is inputs x outputs."""
    layer = nn.Linear(*matrix.shape)
    layer.weight.copy_(matrix.T)
    layer.bias.copy_(-inputs.mean(0) @ matrix)
    return layer


def _by_product(net: EmbeddingNet, batch: Batch) -> tuple[Tensor, ...]:
    features: tuple[Tensor, ...] = net(torch.from_numpy(batch.crops)).split(np.bincount(batch.products).tolist())
    return features


def _within(products: Sequence[Tensor]) -> Tensor:
    """The covariance of features about their own product's mean."""
    residuals = torch.cat([views - views.mean(0) for views in products])
    return residuals.T @ residuals / (len(residuals) - len(products))
