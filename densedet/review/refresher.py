"""Keeping the audit up to date while it is reviewed, in a thread of its own."""

import threading
import time
from collections.abc import Callable
from typing import Any, Protocol

from densedet.analytics.summary import Audited
from densedet.errors import DensedetError
from densedet.pipeline.run import SUMMARY, BusyError
from densedet.progress import quietly
from densedet.review.decisions import Decisions
from densedet.review.snapshot import figures_of

_LOOK_S = 0.5
"""How often it looks for an edit of the file, and for the end of another command."""


class Update(Protocol):
    def __call__(self, on_figures: Callable[[Audited], None], /) -> None:
        """Runs the audit again, and shows it to the review."""


class Refresher(threading.Thread):
    def __init__(self, decisions: Decisions, update: Update) -> None:
        super().__init__(daemon=True)
        self._decisions, self._update, self._summary = decisions, update, decisions.file.parent / SUMMARY
        self._woken, self._not_before, self._is_ending = threading.Event(), 0.0, False
        self._done: tuple[str, str] | None = None
        """The stamps of the corrections that were taken in, and of the summary that came of it."""
        self._figured, self._figures, self._fault = "", dict[str, Any](), ""

    def status(self) -> dict[str, Any]:
        """The audit's figures, whether they have the latest corrections in them, and what keeps them from it."""
        stamp = self._decisions.stamp()
        report = self._done and self._done[1]
        return {
            "figures": self._figures,
            "is_current": stamp == self._figured,
            "fault": self._fault,
            "report": report,
            "corrections": stamp,
        }

    def wake(self, delay: float = 0) -> None:
        self._not_before = time.monotonic() + delay
        self._woken.set()

    def refresh(self) -> None:
        """If anything has changed. It raises what the audit does."""
        if (stamps := self._stamps()) == self._done:
            return

        def on_figures(audited: Audited) -> None:
            self._figures = figures_of(audited)
            self._figured, self._fault = stamps[0], ""

        self._update(on_figures)
        self._done = stamps[0], self._stamps()[1]

    def run(self) -> None:
        failed = None
        while not self._is_ending:
            self._woken.wait(_LOOK_S)
            self._woken.clear()
            if time.monotonic() < self._not_before or self._stamps() == failed or self._is_ending:
                continue
            try:
                with quietly():
                    self.refresh()
            except BusyError:
                self._fault = "Another command is working on the audit. The figures follow when it ends."
            except Exception as error:  # the decisions are safe, and the page says what is wrong
                self._fault, failed = str(error) if isinstance(error, DensedetError) else repr(error), self._stamps()

    def end(self) -> None:
        """Waits for the update that is under way."""
        self._is_ending = True
        self._woken.set()
        self.join()

    def _stamps(self) -> tuple[str, str]:
        return self._decisions.stamp(), self._summary.described().stamp if self._summary.is_file() else ""
