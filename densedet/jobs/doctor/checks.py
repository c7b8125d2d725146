"""A check's verdict. One that fails never stops the others."""

from collections.abc import Callable

from densedet.errors import DensedetError
from densedet.settings import Settings


class Check(Settings):
    name: str
    ok: bool
    detail: str
    """What was found or, for a failure, its cause and its mend."""


def attempt(name: str, check: Callable[[], str], mend: str) -> Check:
    """`check` says what it found, or raises. `mend` is for an error that is not densedet's own, and so names none."""
    try:
        return Check(name=name, ok=True, detail=check())
    except DensedetError as error:
        return Check(name=name, ok=False, detail=str(error))
    except Exception as error:
        return Check(name=name, ok=False, detail=f"{type(error).__name__}: {str(error).strip().rstrip('.')}. {mend}")
