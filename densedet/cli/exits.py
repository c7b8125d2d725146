"""Turning failures into messages and exit codes."""

import errno
import json
import os
import signal
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import typer

from densedet.errors import DensedetError, IncompleteError, InputError
from densedet.training.ranks import rank

INTERRUPTED = 130


@contextmanager
def reporting(as_json: bool) -> Iterator[dict[str, Any]]:
    """Run a command. With `as_json`, print what it puts in the yielded dict, and any error, as one object."""
    results: dict[str, Any] = {}
    code, message = 0, ""
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)  # a scheduler's stop is a Ctrl-C
    try:
        yield results
    except (KeyboardInterrupt, SystemExit):  # Ray turns SIGTERM into SystemExit
        code, message = INTERRUPTED, "Interrupted. The same command resumes."
    except Exception as error:
        if os.environ.get("DENSEDET_DEBUG"):
            traceback.print_exc()
        failure = _explained(error)
        code, message = failure.exit_code, str(failure)
    finally:
        signal.signal(signal.SIGTERM, previous)
    if as_json and (code or rank() == 0):
        print(json.dumps(results | ({"error": message, "exit_code": code} if code else {}), allow_nan=False))
    if code:
        print(f"densedet: {message}", file=sys.stderr)
        raise typer.Exit(code)


def _explained(error: Exception) -> DensedetError:
    if isinstance(error, DensedetError):
        return error
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        return IncompleteError(
            f"The disk is full ({error}). What is done is kept: free space and run the same command."
        )
    if isinstance(error, OSError):
        return InputError(f"{error}. Check the path and your access to it.")
    return DensedetError(f"Internal error: {type(error).__name__}: {error}. Set DENSEDET_DEBUG=1 for the traceback.")
