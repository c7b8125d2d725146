"""Stacked hourglasses, the backbone of the published CornerNet and ExtremeNet. It has no pretrained weights."""

from torch import Tensor, nn

from densedet.nets.architecture import HourglassSettings
from densedet.nets.layers import conv_block, doubled
from densedet.nets.trunk import Trunk


class Hourglasses(Trunk):
    def __init__(self, settings: HourglassSettings) -> None:
        super().__init__()
        width, joints = settings.channels, range(settings.stacks - 1)
        self.entry = nn.Sequential(conv_block(3, width // 2, kernel=7, stride=2), _Residual(width // 2, width, 2))
        self.stacks = nn.ModuleList(
            nn.Sequential(_Hourglass(settings.widths, settings.blocks), conv_block(width, width))
            for _ in settings.strides
        )
        self.carried, self.learnt = (
            nn.ModuleList(conv_block(width, width, kernel=1)[:2] for _ in joints) for _ in range(2)
        )
        self.joints = nn.ModuleList(_Residual(width, width) for _ in joints)

    def forward(self, images: Tensor) -> list[Tensor]:
        features = self.entry(images)
        levels = [self.stacks[0](features)]
        for stack, carried, learnt, joint in zip(self.stacks[1:], self.carried, self.learnt, self.joints, strict=True):
            features = joint((carried(features) + learnt(levels[-1])).relu())
            levels.append(stack(features))
        return levels


class _Hourglass(nn.Module):
    def __init__(self, widths: tuple[int, ...], blocks: int) -> None:
        super().__init__()
        outer, inner = widths[:2]
        self.skip = nn.Sequential(*(_Residual(outer, outer) for _ in range(blocks)))
        self.waist = nn.Sequential(
            _Residual(outer, inner, 2),
            *(_Residual(inner, inner) for _ in range(blocks - 1)),
            *([_Hourglass(widths[1:], blocks)] if widths[2:] else (_Residual(inner, inner) for _ in range(2 * blocks))),
            *(_Residual(inner, inner) for _ in range(blocks - 1)),
            _Residual(inner, outer),
        )

    def forward(self, features: Tensor) -> Tensor:
        kept: Tensor = self.skip(features)
        return kept + doubled(self.waist(features), like=kept)


class _Residual(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int = 1) -> None:
        super().__init__()
        self.change = nn.Sequential(conv_block(inputs, outputs, stride=stride), conv_block(outputs, outputs)[:2])
        same = inputs == outputs and stride == 1
        self.shortcut = nn.Identity() if same else conv_block(inputs, outputs, kernel=1, stride=stride)[:2]

    def forward(self, features: Tensor) -> Tensor:
        changed: Tensor = self.change(features) + self.shortcut(features)
        return changed.relu()
