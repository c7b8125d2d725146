"""The failures that a user is told about, each with its exit code."""

import errno
import signal
from collections.abc import Collection, Sequence

STOP_SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]
"""A scheduler's stop and a closed terminal are taken as Ctrl-C, so that temporary files are removed."""


class DensedetError(Exception):
    """A failure whose message is written for the user."""

    exit_code = 5


class RegressionError(DensedetError):
    """The gate found the run worse than its baseline."""

    exit_code = 1


class InputError(DensedetError):
    """Bad usage or input. The message names the file, the line and the mend."""

    exit_code = 2


class IncompleteError(DensedetError):
    """Part of the work could not be done. What was done is kept."""

    exit_code = 3


class StorageError(IncompleteError):
    """S3 kept throttling or failing a request. It is no `OSError`, lest a sound file be taken for a damaged one."""


class OutageError(StorageError):
    """So many requests have ended that way that it is no use going on."""


class NotComparableError(DensedetError):
    """Two runs have other data or another protocol."""

    exit_code = 4


class PhotoError(InputError):
    """One photo cannot be used. In a batch it fails alone."""


class UnavailableError(PhotoError):
    """A photo cannot be read or run at the moment. Unlike a fault in its bytes, the next command tries it again."""


def of_os_error(error: OSError) -> DensedetError:
    """What a user is told of a file that cannot be read or written."""
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        return IncompleteError(
            f"The disk is full ({error}). What is done is kept: free space and run the same command."
        )
    return InputError(f"{error}. Check the path and your access to it.")


def is_complete(failures: Collection[str], photos: int, max_failed: float) -> bool:
    """A folder or container that could not be listed, whose name ends in a slash, may hide any number of photos."""
    return len(failures) / photos <= max_failed and (
        max_failed == 1 or not any(name.endswith("/") for name in failures)
    )


def too_many_failed(failed: Collection[str], photos: int) -> IncompleteError:
    return IncompleteError(
        f"{len(failed):,} of {photos:,} photos failed: more than --max-failed allows, or a whole folder or file of "
        f"them. The others' results are kept. Mend or remove {some_of(list(failed))}, and run the same command again, "
        "or raise --max-failed."
    )


def some_of(names: Sequence[str], most: int = 5) -> str:
    """The first few names for a message, and how many more there are."""
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]).replace("\n", "\\n") + rest
