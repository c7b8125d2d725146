"""Taking an adapted network part of the way back to the one that it started from (WiSE-FT, Wortsman et al., 2022).

Minutes are enough to learn twenty photos by heart. A mean of the weights before and after does better on other photos.
"""

from collections.abc import Callable

import torch

from densedet.nets.detector import Detector

SHARES = (0.5, 0.75, 1.0)
"""Of the adapted weights."""
_CLEAR_GAIN = 0.01
"""For each further share. Validation photos are often of the same visit, and hide how much was learnt by heart."""


def blend(adapted: Detector, initial: Detector, merit: Callable[[], float]) -> float:
    """Give `adapted` the share of its own weights that validates best, and return that share."""
    state = adapted.state_dict()
    ends = {
        name: (old.to(state[name].device), state[name].clone())
        for name, old in adapted.fitting_weights(initial).items()
        if old.is_floating_point()
    }

    def take(share: float) -> None:
        adapted.load_state_dict({name: torch.lerp(*pair, share) for name, pair in ends.items()}, strict=False)

    merits = {}
    for place, share in enumerate(SHARES):
        take(share)
        merits[share] = merit() - place * _CLEAR_GAIN
    take(best := max(merits, key=merits.__getitem__))
    return best
