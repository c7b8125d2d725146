"""Send a workflow to a cluster."""

import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path

from densedet.errors import DensedetError, InputError
from densedet.inference.loading import BUNDLED_NAME, local_files
from densedet.jobs.workflow import Step, read_workflow
from densedet.options.base import Outcome
from densedet.pipeline.ray.submission import Submission
from densedet.progress import say
from densedet.storage.location import Location

_NAME = "densedet-workflow.toml"


class Submitted(Outcome):
    job: str
    exit_code: int | None
    """None when detached."""

    def failure(self) -> DensedetError | None:
        if not self.exit_code:
            return None
        error = DensedetError(f"Job {self.job} exited with {self.exit_code}.")
        error.exit_code = self.exit_code
        return error


def submit(
    workflow: str, variables: Mapping[str, str], address: str, resources: Mapping[str, object], *, detach: bool
) -> Submitted:
    models = _models_to_send(read_workflow(workflow, variables, resources))
    cluster = Submission(address)
    with tempfile.TemporaryDirectory() as folder:
        for name, source in {_NAME: Location.of(workflow), **{model.uri: model for model in models}}.items():
            (Location(folder) / name).publish(source.read_bytes())
        settings = [f"--var={name}={value}" for name, value in variables.items()]
        settings += [f"--{name.replace('_', '-')}={value}" for name, value in resources.items()]
        job = cluster.start(["run", _NAME, "--address", "auto", *settings], Path(folder))
    if detach:
        return Submitted(job=job, exit_code=None)
    say(f"Following job {job}. Ctrl-C leaves it running.")
    return Submitted(job=job, exit_code=cluster.follow(job, sys.stderr.write))


def _models_to_send(steps: list[Step]) -> list[Location]:
    """A job runs in a folder that Ray deletes afterwards, so no other relative path is safe."""
    models = []
    for number, step in enumerate(steps, 1):
        files = [("model", Location(file)) for file in local_files(getattr(step.job, "model", BUNDLED_NAME))]
        for key, place in [*step.job, *files]:
            if not isinstance(place, Location) or not place.is_local or Path(place.uri).is_absolute():
                continue
            if key != "model" or ".." in Path(place.uri).parts or not place.is_file():
                raise InputError(
                    f"Step {number}: {key} = '{place}' is a relative path, which means nothing on the cluster. Use an "
                    "s3:// URI, or an absolute path that every node has. Only model files below this folder are sent."
                )
            models.append(place)
    return models
