"""A copy of a detector that computes the same, and is quicker at inference."""

import copy
import itertools

import torch
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from densedet.inference.winograd import WinogradConv
from densedet.nets.detector import Detector
from densedet.nets.layers import HalvingMaxPool


def streamlined(detector: Detector, device: torch.device, dtype: torch.dtype) -> Detector:
    detector = copy.deepcopy(detector).eval().requires_grad_(False).to(device)
    for module in list(detector.modules()):
        _fold_batch_norms(module)
        if device.type == "cpu" and dtype == torch.float32:
            for name, layer in module.named_children():
                if WinogradConv.suits(layer):
                    setattr(module, name, WinogradConv(layer))
        if device.type == "cpu":
            _band_stem(module)
    return detector


def _fold_batch_norms(module: nn.Module) -> None:
    for (conv_name, conv), (norm_name, norm) in itertools.pairwise(list(module.named_children())):
        # Neighbours in a Sequential run one after the other, as do ResNet's conv1 and bn1.
        follows = isinstance(module, nn.Sequential) or norm_name == conv_name.replace("conv", "bn")
        if follows and type(conv) is nn.Conv2d and type(norm) is nn.BatchNorm2d:
            setattr(module, conv_name, fuse_conv_bn_eval(conv, norm))
            setattr(module, norm_name, nn.Identity())


def _band_stem(resnet: nn.Module) -> None:
    """Pooling moves ahead of the ReLU, which changes nothing."""
    layers = dict(resnet.named_children())
    kinds = [type(layers.get(name)) for name in ("conv1", "bn1", "act1", "maxpool")]
    if kinds == [nn.Conv2d, nn.Identity, nn.ReLU, HalvingMaxPool]:
        resnet.conv1, resnet.maxpool = _BandedStem(layers["conv1"], layers["maxpool"]), nn.Identity()


class _BandedStem(nn.Sequential):
    """ResNet's first convolution and its pooling, band by band. The whole of what lies between them fits no cache."""

    BAND, MARGIN, STRIDE = 256, 8, 4

    def forward(self, input: Tensor) -> Tensor:
        bands = []
        for top in range(0, input.shape[2], self.BAND):
            above = min(top, self.MARGIN)
            pooled = self[1](self[0](input[:, :, top - above : top + self.BAND + self.MARGIN]))
            bands.append(pooled[:, :, above // self.STRIDE : (above + self.BAND) // self.STRIDE])
        return torch.cat(bands, 2)
