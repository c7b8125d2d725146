"""The one way in which loops are compiled."""

import functools
import threading
from collections.abc import Callable
from typing import Any, TypeVar, cast

from densedet.compiled.machine_code import load_or_compile, signature_of

Loop = TypeVar("Loop", bound=Callable[..., Any])

_OPTIONS = {"nogil": True, "error_model": "numpy"}
_LOADING = threading.Lock()


def compiled(loop: Loop) -> Loop:
    """Compile with numba on first use, keep the machine code on disk, and run without the GIL.

    Importing numba takes half a second, which is longer than most small jobs. So a loop that takes and returns only
    arrays and numbers is loaded without it from then on. Any other loop is called through numba.
    """
    return cast(Loop, functools.update_wrapper(_CompiledLoop(loop), loop))


class _CompiledLoop:
    def __init__(self, loop: Callable[..., Any]) -> None:
        self._loop = loop
        self._by_signature: dict[Any, Callable[..., Any] | None] = {None: None}

    def __call__(self, *arguments: Any) -> Any:
        if (signature := signature_of(arguments)) not in self._by_signature:
            with _LOADING:
                if signature not in self._by_signature:
                    self._by_signature[signature] = load_or_compile(self._loop, arguments, lambda: self._inner)
        if machine_code := self._by_signature[signature]:
            try:
                return machine_code(*arguments)
            except RuntimeError:
                pass  # the loop has raised, and only numba can say what
        return self._dispatcher(*arguments)

    @functools.cached_property
    def _dispatcher(self) -> Any:
        import numba

        return numba.njit(cache=True, **_OPTIONS)(self._loop)

    @functools.cached_property
    def _inner(self) -> Any:
        """For other loops and for `machine_code`. It is not cached: numba would miss a change to the loops it calls."""
        import numba

        return numba.njit(no_cpython_wrapper=True, no_cfunc_wrapper=True, **_OPTIONS)(self._loop)

    @property
    def _numba_type_(self) -> Any:
        """What numba takes this for when another loop calls it."""
        return self._inner._numba_type_
