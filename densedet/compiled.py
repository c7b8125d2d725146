"""The one way in which loops are compiled."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Loop = TypeVar("Loop", bound=Callable[..., Any])


def compiled(loop: Loop) -> Loop:
    """Compile on first use, keep the machine code on disk, and run without the GIL."""
    return cast(Loop, numba.njit(cache=True, nogil=True, error_model="numpy")(loop))
