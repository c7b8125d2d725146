"""The last layer, solved for: it shrinks the ways in which views of one product differ, and keeps all the others."""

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


@torch.no_grad()
def whitening(net: EmbeddingNet, named: Sequence[Group], batches: Iterable[Batch], dimensions: int) -> nn.Linear:
    """Within-class covariance normalisation (Hatch et al., 2006), then the principal components."""
    net.eval()
    real = [net(torch.from_numpy(np.stack(list(map(as_labelled, group.patches))))) for group in named]
    drawn = [views for batch in batches for views in _by_product(net, batch)]
    every = torch.cat(drawn)
    scale = 1 / (every.std(0) + 0.1 * every.std(0).mean())
    within = (_REAL_SHARE * _within(real) + (1 - _REAL_SHARE) * _within(drawn)) * scale.outer(scale)
    variances, axes = torch.linalg.eigh(within)
    white = scale[:, None] * axes / (variances + _SHRINKAGE * variances.mean()).sqrt()
    variances, axes = torch.linalg.eigh(white.T @ every.T.cov() @ white)
    principal = axes[:, -dimensions:] / variances[-dimensions:].sqrt() ** _EVENING

    layer = nn.Linear(len(white), dimensions)
    layer.weight.copy_((white @ principal).T)
    layer.bias.copy_(-layer.weight @ (every.mean(0) + torch.cat(real).mean(0)) / 2)
    return layer


def _by_product(net: EmbeddingNet, batch: Batch) -> tuple[Tensor, ...]:
    features: tuple[Tensor, ...] = net(torch.from_numpy(batch.crops)).split(np.bincount(batch.products).tolist())
    return features


def _within(products: Sequence[Tensor]) -> Tensor:
    """The covariance of features about their own product's mean."""
    residuals = torch.cat([views - views.mean(0) for views in products])
    return residuals.T @ residuals / (len(residuals) - len(products))
