"""Each job's outcome, for a person at a terminal."""

from __future__ import annotations

import io
from contextlib import redirect_stdout
from typing import TYPE_CHECKING, Any

from densedet.cli.exits import write_out
from densedet.cli.show import audits, catalogs, doctor, files, models, scores
from densedet.progress import printable

if TYPE_CHECKING:
    from densedet.options.base import Outcome

_SHOW = audits.SHOW | catalogs.SHOW | doctor.SHOW | files.SHOW | models.SHOW | scores.SHOW


def present(job: str, outcome: Outcome, as_json: dict[str, Any] | None) -> None:
    """Print the outcome, or put it in `as_json`; then raise its failure, if it has one."""
    if as_json is None:
        write_out(as_text(job, outcome))
    else:
        as_json.update(outcome.model_dump(mode="json"))
    if failure := outcome.failure():
        raise failure


def as_text(job: str, outcome: Outcome) -> str:
    with redirect_stdout(io.StringIO()) as text:
        for line in understood.lines() if (understood := getattr(outcome, "understood", None)) else ():
            print(line)
        _SHOW[job](outcome)
    return printable(text.getvalue())
