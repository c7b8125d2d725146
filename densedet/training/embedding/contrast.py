"""Contrastive training: each view must be nearer to its own product's other views than to anything else."""

from collections.abc import Iterator
from random import Random

import torch
from torch import Tensor, nn
from torch.nn import functional

from densedet.nets.embedder import FEATURES, EmbeddingNet
from densedet.nets.precision import compute_type
from densedet.recognition.embedder import PROJECTED
from densedet.training.embedding.facings import Examples
from densedet.training.embedding.views import draw_batch
from densedet.training.muon import Muon

_TEMPERATURE = 0.08
_BORDER = 0.5
"""The similarity that a product's own views must pass and others' must not."""
_REMEMBERED = 2048
"""Views of earlier steps serve as further opposites."""
_SPREAD = 20.0
"""The weight of opposites' squared similarity. Without it, a dozen of the dimensions do all the work."""
_WARM_UP = 30
_HIDDEN = 384


def fit(net: EmbeddingNet, head: nn.Module, examples: Examples, steps: int, rate: float, seed: int) -> Iterator[float]:
    """Train in place, yielding each step's loss. The stem stays as it is: it would take a third of the time."""
    net.to(memory_format=torch.channels_last).train()
    net.stem.requires_grad_(False).eval()
    whole = nn.Sequential(net, head)
    learning = [weight for weight in whole.parameters() if weight.requires_grad]
    matrices = {weight for weight in learning if weight.ndim > 1 and weight.shape[1] > 16}
    dtype = compute_type(torch.device("cpu"))  # for Muon alone: depthwise gradients take longer in bf16
    optimisers = [
        Muon([{"params": [weight for weight in learning if weight in matrices]}], 0.01, dtype),
        torch.optim.AdamW([weight for weight in learning if weight not in matrices], weight_decay=0, fused=True),
    ]
    rng, memory, remembered = Random(seed), torch.empty(0, PROJECTED), torch.empty(0)
    for step in range(steps):
        crops, products, families = map(torch.from_numpy, draw_batch(rng, examples))
        vectors = functional.normalize(whole(crops))
        earlier = (vectors @ memory.T).masked_fill(families[:, None] == remembered, -1)
        loss = _loss(vectors @ vectors.T, earlier, products)
        whole.zero_grad()
        loss.backward()
        for optimiser in optimisers:
            optimiser.param_groups[0]["lr"] = rate * min((step + 1) / _WARM_UP, 1, (1 - step / steps) / 0.7)
            optimiser.step()
        memory = torch.cat([vectors.detach(), memory])[:_REMEMBERED]
        remembered = torch.cat([families, remembered])[:_REMEMBERED]
        yield loss.item()


def projection() -> nn.Sequential:
    """The head on which the loss is taken. It learns what suits the training products alone (as in SimCLR)."""
    hidden = nn.Linear(FEATURES, _HIDDEN, bias=False), nn.BatchNorm1d(_HIDDEN), nn.ReLU()
    return nn.Sequential(nn.BatchNorm1d(FEATURES), *hidden, nn.Linear(_HIDDEN, PROJECTED))


def _loss(similar: Tensor, earlier: Tensor, products: Tensor) -> Tensor:
    """InfoNCE for each pair of one product, and the same against the border, from both sides."""
    same = products[:, None] == products
    opposites = (torch.cat([similar.masked_fill(same, -1), earlier], dim=1) / _TEMPERATURE).logsumexp(1, keepdim=True)
    pairs, own, border = same.clone().fill_diagonal_(False), similar / _TEMPERATURE, _BORDER / _TEMPERATURE
    ranking = functional.softplus(opposites - own)[pairs].mean()
    threshold = functional.softplus(border - own)[pairs].mean() + functional.softplus(opposites - border - 2).mean()
    return ranking + 0.3 * threshold + _SPREAD * similar[~same].square().mean()
