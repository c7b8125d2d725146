"""The embedding as it is bundled: the network's whitened features, beside what its training head makes of them."""

import copy

import torch
from torch import Tensor, nn

from densedet.nets.embedder import FEATURES, EmbeddingNet
from densedet.training.embedding.whitening import evening

_HEAD_WEIGHT = 1.3
"""The head knows a bottle's back from its front, but takes products that it never saw for each other."""


class WholeEmbedding(nn.Module):
    @torch.no_grad()
    def __init__(self, net: EmbeddingNet, white: nn.Linear, head: nn.Sequential, features: Tensor) -> None:
        """The `features` of many products set the parts' lengths. The head's layers before its ReLU become one."""
        super().__init__()
        self.net, self.white = copy.deepcopy(net).eval(), white
        _pool_by_convolution(self.net.colours)
        *first, relu, last = head.eval()
        affine, folded = nn.Sequential(*first), nn.Linear(FEATURES, next(last.parameters()).shape[1])
        folded.bias.copy_(affine(torch.zeros(1, FEATURES))[0])
        folded.weight.copy_((affine(torch.eye(FEATURES)) - folded.bias).T)
        self.head = nn.Sequential(folded, relu, last)
        factor = _HEAD_WEIGHT * white(features).norm(dim=1).mean() / self.head(features).norm(dim=1).mean()
        for weights in last.parameters():
            weights.mul_(factor)
        self.evening = evening(self._parts(features))

    def forward(self, crops: Tensor) -> Tensor:
        """From `uint8` RGB, N x 96 x 64 x 3, to N x `DIMENSIONS`."""
        vectors: Tensor = self.evening(self._parts(self.net(crops)))
        return vectors

    def _parts(self, features: Tensor) -> Tensor:
        return torch.cat([self.white(features), self.head(features)], dim=1)


def _pool_by_convolution(colours: nn.Sequential) -> None:
    """Its first pooling and convolution become one, which ONNX Runtime runs in a tenth of the time."""
    side, pointwise = colours.get_submodule("0").kernel_size, colours.get_parameter("1.0.weight")
    assert isinstance(side, int)
    both = nn.Conv2d(3, len(pointwise), side, side, bias=False)
    both.weight.copy_(pointwise.expand_as(both.weight) / side**2)
    colours.set_submodule("0", nn.Identity())
    colours.set_submodule("1.0", both)
