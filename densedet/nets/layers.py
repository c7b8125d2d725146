"""Small layers that the pyramid and the heads are made of."""

import torch
from torch import Tensor, nn
from torch.nn import functional


def conv_block(
    inputs: int, outputs: int, *, kernel: int = 3, stride: int = 1, dilation: int = 1, norm: bool = True
) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, kernel, stride, dilation * (kernel // 2), dilation, bias=not norm),
        nn.BatchNorm2d(outputs) if norm else nn.Identity(),
        nn.ReLU(inplace=True),
    )


def linear_branch(channels: int, outputs: int, bias: float = 0) -> nn.Linear:
    """A head's last layer, which starts by answering `bias` everywhere."""
    branch = nn.Linear(channels, outputs)
    nn.init.normal_(branch.weight, std=0.01)
    nn.init.constant_(branch.bias, bias)
    return branch


def doubled(level: Tensor, *, like: Tensor) -> Tensor:
    """A level at twice its size, less the row or column that an odd size added on the way down."""
    return functional.interpolate(level, scale_factor=2)[..., : like.shape[-2], : like.shape[-1]]


class HalvingMaxPool(nn.MaxPool2d):
    """ResNet's 3 x 3 pooling. On a CPU, torch's own also finds each maximum's index, which costs most of its time."""

    def __init__(self) -> None:
        super().__init__(3, 2, 1)

    def forward(self, input: Tensor) -> Tensor:
        recorded = input.requires_grad or torch.jit.is_tracing()  # type: ignore[attr-defined, no-untyped-call]
        if recorded or not input.is_cpu or input.shape[2] % 2 or input.shape[3] % 2:
            return torch.max_pool2d(input, 3, 2, 1)
        rows = torch.maximum(input[:, :, 0::2], input[:, :, 1::2])
        torch.maximum(rows[:, :, 1:], input[:, :, 1:-1:2], out=rows[:, :, 1:])
        pooled = torch.maximum(rows[..., 0::2], rows[..., 1::2])
        torch.maximum(pooled[..., 1:], rows[..., 1:-1:2], out=pooled[..., 1:])
        return pooled
