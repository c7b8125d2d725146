"""Running a command on a cluster through the Ray Jobs API."""

import logging
import os
import shlex
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from densedet.errors import IncompleteError, InputError
from densedet.pipeline.ray.cluster import QUIET, shipped_code

SILENCE_S = 120
TOKEN_HELP = "Set RAY_AUTH_TOKEN, or RAY_AUTH_TOKEN_PATH, to the cluster's token."


class Submission:
    def __init__(self, address: str) -> None:
        if not address.startswith(("http://", "https://")):
            raise InputError(
                f"--address must be the URL of the cluster's dashboard, as in http://head:8265, not {address}."
            )
        os.environ.update(QUIET)
        for name in ("RAY_ADDRESS", "RAY_API_SERVER_ADDRESS"):  # Ray would prefer these to the address given
            os.environ.pop(name, None)
        from ray.job_submission import JobSubmissionClient

        logging.disable(logging.INFO)  # Ray narrates every upload
        self._address = address
        with self._reaching():
            self._client = JobSubmissionClient(address)

    def start(self, arguments: Sequence[str], folder: Path) -> str:
        """Run `densedet ARGUMENTS` in a copy of `folder`, with this very code. Returns the job's id."""
        environment = shipped_code() | {"working_dir": str(folder), "env_vars": QUIET}
        with self._reaching():
            return self._client.submit_job(
                entrypoint=shlex.join(["python", "-m", "densedet", *arguments]), runtime_env=environment
            )

    def follow(self, job: str, show: Callable[[str], object]) -> int:
        """Pass on the job's log until it ends, and return its exit code."""
        shown, heard = 0, time.monotonic()
        while True:
            try:
                info, log = self._client.get_job_info(job), self._client.get_job_logs(job)
            except (OSError, RuntimeError) as error:  # a job of hours outlasts many a connection
                if time.monotonic() - heard > SILENCE_S:
                    raise IncompleteError(f"Lost touch with job {job}, which may still be running: {error}") from None
            else:
                show(log[shown:])
                shown, heard = len(log), time.monotonic()
                if info.status.is_terminal():
                    break
            time.sleep(1)
        if info.driver_exit_code is None or info.driver_exit_code < 0:
            raise IncompleteError(f"Job {job} is {info.status}: {info.message} Submit it again to resume.")
        return info.driver_exit_code

    @contextmanager
    def _reaching(self) -> Iterator[None]:
        from ray.exceptions import AuthenticationError

        try:
            yield
        except AuthenticationError:
            raise InputError(f"There is no valid token for the cluster at {self._address}. {TOKEN_HELP}") from None
        except (OSError, RuntimeError) as error:
            raise InputError(f"The cluster at {self._address} cannot be used: {error}") from None
