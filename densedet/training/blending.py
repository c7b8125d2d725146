"""Taking an adapted network part of the way back to the one that it started from (WiSE-FT, Wortsman et al., 2022).

Minutes are enough to learn twenty photos by heart. A mean of the weights before and after does better on other photos.
"""

from collections.abc import Callable

import torch

from densedet.nets.detector import Detector

SHARES = (0.5, 0.75, 1.0)
"""Of the adapted weights."""
_CLEAR_GAIN = 0.005
"""Each further share must gain this much, and one over the number of training photos.

Few photos are mostly of one visit. Validating on them hides what was learnt by heart, and lost of other shops.
"""


def blend(adapted: Detector, initial: Detector, merit: Callable[[], float], photos: int) -> float:
    """Give `adapted` the share of its own weights that validates best, and return it. It trained on `photos`."""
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
        merits[share] = merit() - place * (_CLEAR_GAIN + 1 / photos)
    take(best := max(merits, key=merits.__getitem__))
    return best
