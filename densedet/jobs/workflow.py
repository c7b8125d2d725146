"""A TOML file of jobs to run in order."""

import string
import tomllib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import date
from typing import Any

from densedet.errors import InputError
from densedet.jobs.registry import JOBS, job_type, perform, prepare
from densedet.options.base import Job, Outcome
from densedet.storage.location import Location
from densedet.training.ranks import rank


@dataclass(frozen=True)
class Step:
    name: str
    job: Job


def read_workflow(file: str, overrides: Mapping[str, str], resources: Mapping[str, Any] | None = None) -> list[Step]:
    """Every step is checked before the first one runs. Each of the `resources` goes to the steps that take it."""
    try:
        document = tomllib.loads(Location.of(file).read_bytes().decode("utf-8-sig"))
    except FileNotFoundError:
        raise InputError(f"There is no workflow file at {file}. Check the path.") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{file} cannot be read as TOML in UTF-8: {error}.") from None

    declared, tables = document.pop("vars", {}), document.pop("step", None)
    if document:
        raise InputError(f"{file}: unknown key '{next(iter(document))}'. A workflow has [vars] and [[step]] tables.")
    if not isinstance(declared, dict) or not isinstance(tables, list) or not all(isinstance(t, dict) for t in tables):
        raise InputError(f"{file} needs a [[step]] table for each job, and may have one [vars] table.")
    variables = {"date": date.today().isoformat()} | declared
    if unknown := overrides.keys() - variables.keys():
        raise InputError(f"{file} has no variable '{min(unknown)}'. It has {', '.join(variables)}.")

    steps = []
    for number, table in enumerate(tables, 1):
        try:
            steps.append(_step(_filled(table, variables | dict(overrides)), resources or {}))
        except InputError as error:
            raise InputError(f"{file}, step {number}: {error}") from None
    return steps


def run_steps(steps: list[Step]) -> Iterator[tuple[str, Outcome]]:
    """Stops after a step that fails. Under `torchrun`, the other processes join only for training."""
    for step in steps:
        if (rank() == 0 or step.name == "train") and (outcome := perform(step.name, step.job)):
            yield step.name, outcome
            if outcome.failure():
                return


def _step(options: dict[str, Any], resources: Mapping[str, Any]) -> Step:
    name = options.pop("job", None)
    if not isinstance(name, str) or name not in JOBS:
        raise InputError(f"`job` is {name!r}. It must be one of {', '.join(JOBS)}.")
    options |= {key: value for key, value in resources.items() if key in job_type(name).model_fields}
    return Step(name, prepare(name, options))


def _filled(value: Any, variables: Mapping[str, Any]) -> Any:
    """The value with each `${name}` replaced."""
    if isinstance(value, dict):
        return {key: _filled(inner, variables) for key, inner in value.items()}
    if isinstance(value, list):
        return [_filled(inner, variables) for inner in value]
    if not isinstance(value, str):
        return value
    try:
        return string.Template(value).substitute(variables)
    except (KeyError, ValueError):
        raise InputError(
            f"'{value}' uses a variable that [vars] lacks. Add it, or write $$ for a dollar sign."
        ) from None
