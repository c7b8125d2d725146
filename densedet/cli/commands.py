"""The commands. A job's options come from its settings in `densedet.options`."""

import io
import os
import sys
from collections.abc import Callable
from inspect import Parameter, Signature, signature
from typing import Annotated, Any

import typer
from typer import Argument, Option
from typer.core import TyperCommand, TyperGroup

from densedet import __version__
from densedet.cli.exits import reporting
from densedet.errors import InputError
from densedet.jobs import registry

Json = Annotated[bool, Option("--json", help="Print one JSON object and nothing else.")]
Workflow = Annotated[str, Argument(metavar="WORKFLOW", help="A TOML file of jobs.")]
Variables = Annotated[list[str] | None, Option("--var", metavar="NAME=VALUE", help="Set one of the file's variables.")]


class _Commands(TyperGroup):
    """Lists the jobs by their summaries, and imports the settings of only the one that is called."""

    def __init__(self, **attributes: Any) -> None:
        super().__init__(**attributes)
        summaries = {name: job.summary for name, job in registry.JOBS.items() if job.options}
        summaries |= {name: str(function.__doc__) for name, function in _OF_WORKFLOWS.items()}
        self.commands = {name: TyperCommand(name, short_help=summary) for name, summary in summaries.items()}

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        name, command, rest = super().resolve_command(ctx, args)
        if name in _OF_WORKFLOWS:
            return name, _with_resources(name), rest
        return name, _command(name) if name and name in registry.JOBS else command, rest


app = typer.Typer(
    cls=_Commands, no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None
)


def _command(name: str) -> Any:
    from densedet.cli.options import parameters

    def run(**options: Any) -> None:
        json = options.pop("json")
        with reporting(json) as results:
            from densedet.cli.show import present

            given = {key: value for key, value in options.items() if value is not None}
            if outcome := registry.perform(name, registry.prepare(name, given)):
                present(name, outcome, results if json else None)

    as_json = Parameter("json", Parameter.KEYWORD_ONLY, default=False, annotation=Json)
    return _typer_command(name, run, registry.JOBS[name].summary, [*parameters(registry.options_type(name)), as_json])


def _with_resources(name: str) -> Any:
    """A command of workflows. Its `**resources` become the options of `Resources` that it does not have itself."""
    from densedet.cli.options import parameters
    from densedet.options.runs import Resources

    function = _OF_WORKFLOWS[name]
    *own, _ = signature(function).parameters.values()
    more = [each for each in parameters(Resources) if each.name not in {parameter.name for parameter in own}]

    def run(**options: Any) -> None:
        function(**{key: value for key, value in options.items() if value is not None})

    return _typer_command(name, run, str(function.__doc__), [*own, *more])


def _typer_command(name: str, run: Callable[..., None], summary: str, parameters: list[Parameter]) -> Any:
    run.__signature__ = Signature(parameters)  # type: ignore[attr-defined]
    single = typer.Typer(add_completion=False, rich_markup_mode=None)
    single.command(name, help=summary)(run)
    return typer.main.get_command(single)


def _version(asked: bool) -> None:
    if asked:
        print(f"densedet {__version__}")
        raise typer.Exit


@app.callback()
def main(version: Annotated[bool, Option("--version", callback=_version, help="Print the version.")] = False) -> None:
    """Find and count objects in densely packed photos. Start with `densedet demo`."""
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")  # or numpy's idle threads spin, on every core
    if isinstance(sys.stdout, io.TextIOWrapper):  # a name that the terminal cannot show must not cost the result
        sys.stdout.reconfigure(errors="backslashreplace")


def run_workflow(workflow: Workflow, var: Variables = None, json: Json = False, **resources: Any) -> None:
    """Run the jobs of a workflow file in order."""
    with reporting(json) as results:
        from densedet.cli.show import present
        from densedet.jobs.workflow import read_workflow, run_steps

        results["steps"] = []
        for name, outcome in run_steps(read_workflow(workflow, _variables(var), resources)):
            results["steps"].append({"job": name})
            present(name, outcome, results["steps"][-1] if json else None)


def submit(
    workflow: Workflow,
    address: Annotated[str, Option(metavar="URL", help="The cluster's dashboard, as in http://head:8265.")],
    var: Variables = None,
    detach: Annotated[bool, Option("--detach", help="Return at once, without following the log.")] = False,
    json: Json = False,
    **resources: Any,
) -> None:
    """Run a workflow on a cluster as a Ray job, and exit with its exit code."""
    with reporting(json) as results:
        from densedet.cli.show import present
        from densedet.jobs import submit as job

        submitted = job.submit(workflow, _variables(var), address, resources, detach=detach)
        present("submit", submitted, results if json else None)


_OF_WORKFLOWS: dict[str, Callable[..., None]] = {"run": run_workflow, "submit": submit}


def _variables(settings: list[str] | None) -> dict[str, str]:
    if bare := [setting for setting in settings or () if "=" not in setting]:
        raise InputError(f"--var {bare[0]} has no value. Write it as NAME=VALUE.")
    return dict(setting.split("=", 1) for setting in settings or ())
