"""Serve an audit's report with editing added, and keep the audit up to date with what is decided there."""

import os
import secrets
import socket
import time
from collections.abc import Callable
from contextlib import chdir, suppress

from densedet.analytics.summary import Audited
from densedet.errors import InputError
from densedet.formats.retail.catalog import read_catalog
from densedet.jobs.audit import audit
from densedet.jobs.audit_record import recorded_job
from densedet.options.audits import AuditJob, ReviewJob
from densedet.options.base import Outcome
from densedet.pipeline.run import BusyError, Run
from densedet.progress import quietly, say
from densedet.recognition.references import References, load_references
from densedet.review.catalog import update_catalog
from densedet.review.decisions import Decisions
from densedet.review.refresher import Refresher
from densedet.review.server import HOST, Server
from densedet.review.snapshot import Snapshot
from densedet.review.workbench import Workbench
from densedet.storage.folders import CATALOG
from densedet.storage.location import Location


class Reviewed(Outcome):
    corrections: Location
    decisions: int
    catalog: Location | None
    """The pictures of the named facings, if there are any."""
    products: int
    is_current: bool
    """Whether the audit's tables and report have all the decisions in them."""


class Session:
    """A review without its page."""

    workbench: Workbench

    def __init__(self, folder: Location) -> None:
        """Brings the audit up to date, once any other command on it has ended."""
        self._folder, self.products = folder.absolute(), 0
        self.decisions = Decisions(self._folder, recorded_job(folder)[0].encoding)
        self.decisions.begin()
        self.refresher, waited = Refresher(self.decisions, self._update), False
        while not hasattr(self, "workbench"):
            try:
                self.refresher.refresh()
            except BusyError:
                if not waited:
                    say(f"Waiting for the command that is working on {folder}.")
                waited = True
                time.sleep(1)

    def _update(self, on_figures: Callable[[Audited], None]) -> None:
        (job, directory), rows = recorded_job(self._folder), self.decisions.rows()
        with chdir(directory if os.path.isdir(directory) else os.curdir):
            audited = audit(job, on_figures)
        earlier = self.workbench.snapshot if hasattr(self, "workbench") else None
        with quietly():
            snapshot = Snapshot(self._folder, _references(job), audited, rows, earlier)
        if earlier:
            self.workbench.snapshot = snapshot
        else:
            self.workbench = Workbench(self.decisions, snapshot)
        self.products = update_catalog(snapshot, (each for _, each in snapshot.corrections(self.decisions.rows())))


def _references(job: AuditJob) -> References | None:
    catalog = read_catalog(job.catalog, job.encoding, job.catalog_columns) if job.catalog else None
    return load_references(catalog, Run.open(job.out).spec.model.classes)


def review(job: ReviewJob) -> Reviewed:
    if not job.run.is_local:
        raise InputError(
            f"{job.run} offers no lock, so a decision could be lost. Copy the audit to a disk, and review that."
        )
    try:
        listening = socket.create_server((HOST, job.port))
    except OSError as error:
        raise InputError(f"Port {job.port} cannot be used: {error.strerror}. Leave out --port.") from None
    with listening:
        session, token, port = Session(job.run), secrets.token_urlsafe(24), listening.getsockname()[1]
        session.refresher.start()
        say(f"Review {job.run} at http://{HOST}:{port}/{token}/#review=all")
        say("Each decision is saved at once. Ctrl-C ends the review.")
        with suppress(KeyboardInterrupt):
            Server(session.workbench, session.refresher, token, port).serve(listening)
    session.refresher.end()
    with suppress(BusyError):
        session.refresher.refresh()
    return Reviewed(
        corrections=job.run / session.decisions.file.name,
        decisions=len({row.stroke for row in session.decisions.rows()}),
        catalog=job.run / CATALOG if session.products else None,
        products=session.products,
        is_current=session.refresher.status()["is_current"],
    )
