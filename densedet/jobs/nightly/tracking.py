"""Sending a benchmark's nights to an MLflow server. The history is the record, so the server can catch up later."""

import importlib.util
import os
import re
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from densedet.errors import DensedetError, InputError
from densedet.evaluation.history import History, Night
from densedet.pipeline.host import borrowing_process
from densedet.pipeline.run import REPORT, SUMMARY, VERDICTS, Run
from densedet.progress import say
from densedet.storage.location import Location

if TYPE_CHECKING:
    from mlflow import MlflowClient

_QUIET = {"MLFLOW_DISABLE_TELEMETRY": "true", "DO_NOT_TRACK": "true", "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false"}
_PATIENCE = {"MLFLOW_HTTP_REQUEST_TIMEOUT": "15", "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1"}
"""Unless the user has set them. MLflow's own would wait for a quarter of an hour."""
_OF_TRAINING = {"mlflow.experimentKind": "custom_model_development"}
"""Its page then opens with the runs, and not with the traces of language models."""
_KEY = "densedet.night"
_FILES = (REPORT, SUMMARY, *VERDICTS, "photos.csv", "classes.csv", "slices.csv", "label_issues.csv")
_METRICS = {"ap", "mae", "rmse", "coverage", "failed_photos", "seconds", "seconds_per_photo", "relative_time"}
_PARAMETERS = {"model", "weights", "merger", "count_threshold", "runtime", "densedet", "photos"}


def require_mlflow(address: str) -> None:
    if not re.match("https?://|databricks", address):
        raise InputError("--mlflow takes a server's address, such as http://localhost:5000.")
    if not importlib.util.find_spec("mlflow"):
        raise InputError("--mlflow needs MLflow's client. Install it with: pip install 'densedet[mlflow]'")


def send_nights(address: str, experiment: str, folder: Location, history: History) -> int | None:
    """Send those that the experiment lacks, and return how many. None, after a warning, if that fails."""
    try:
        with _client(address) as client:
            found = client.get_experiment_by_name(experiment)
            number = found.experiment_id if found else client.create_experiment(experiment, tags=_OF_TRAINING)
            there, sent = dict(_runs(client, number)), 0
            for place, night in enumerate(history.nights):
                # Two benchmarks may share an experiment and a model, and a folder may be moved.
                key = f"{night.run} {night.ap} {night.seconds}"
                run, status = there.get(key, (None, None))
                if status != "FINISHED":
                    _send(client, number, run, key, night, place, folder / night.run)
                    sent += 1
            return sent
    except Exception as error:  # MLflow passes on what its transports and artifact stores raise
        cause = re.sub(r"//[^/\s]*@", "//", " ".join(str(error).split()))[:300]
        say(f"Warning: MLflow did not take the night, which is recorded all the same. The next one sends it. {cause}")
        return None


@contextmanager
def _client(address: str) -> Iterator["MlflowClient"]:
    with borrowing_process(_PATIENCE | dict(os.environ) | _QUIET), redirect_stdout(sys.stderr):
        from mlflow import MlflowClient

        yield MlflowClient(address)


def _runs(client: "MlflowClient", experiment: str) -> Iterator[tuple[str, tuple[str, str]]]:
    """The nights that are there, by key: each one's id and status. One that a user has deleted stays deleted."""
    from mlflow.entities import ViewType

    token = None
    while True:
        page = client.search_runs([experiment], run_view_type=ViewType.ALL, page_token=token)
        for run in page:
            status = run.info.status if run.info.lifecycle_stage == "active" else "FINISHED"
            yield run.data.tags.get(_KEY), (run.info.run_id, status)
        if not (token := page.token):
            return


def _send(
    client: "MlflowClient", experiment: str, run: str | None, key: str, night: Night, place: int, folder: Location
) -> None:
    """`run` is one that an earlier attempt left unfinished."""
    from mlflow.entities import Metric, Param, RunTag

    metrics, started = night.model_dump(include=_METRICS, exclude_none=True), 0
    with suppress(DensedetError, OSError):  # an old night's folder may have been removed
        stored = Run.open(folder)
        started = round(1000 * stored.attempt.started.timestamp())
        metrics |= stored.read_summary().metrics.model_dump(exclude_none=True)
    run = run or client.create_run(experiment, started or None, {_KEY: key}, night.run).info.run_id
    tags = night.tags | night.model_dump(include={"verdict", "baseline", "reason"}, exclude_none=True)
    client.log_batch(
        run,
        [Metric(name, value, started, place) for name, value in metrics.items()],
        [Param(name, str(value)) for name, value in night.model_dump(include=_PARAMETERS, exclude_none=True).items()],
        [RunTag(name, value[:5000]) for name, value in tags.items()],
        synchronous=True,
    )
    with tempfile.TemporaryDirectory(prefix="densedet-") as copies:
        for name in set(folder.names()).intersection(_FILES):
            Path(copies, name).write_bytes((folder / name).read_bytes())
        client.log_artifacts(run, copies)
    client.set_terminated(run, end_time=started + round(1000 * (night.seconds or 0)) if started else None)
