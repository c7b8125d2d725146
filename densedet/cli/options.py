"""A job's settings as the parameters of a Typer command."""

from collections.abc import Iterator
from inspect import Parameter
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

import typer

from densedet.options.base import Argument, Job, Option


def parameters(settings: type[Job]) -> list[Parameter]:
    """The job's own settings first, then the inherited ones. An option that is left out is None."""
    names = dict.fromkeys(name for kind in settings.__mro__ for name in vars(kind).get("__annotations__", ()))
    listed = []
    for name in filter(settings.model_fields.__contains__, names):
        field = settings.model_fields[name]
        if not (mark := next((each for each in reversed(field.metadata) if isinstance(each, Option)), None)):
            continue
        kind: Any = Literal[mark.choices] if mark.choices else _parsed_as(field.annotation)
        if isinstance(mark, Argument):
            described = typer.Argument(metavar=mark.metavar, help=mark.help)
        else:
            plain = field.is_required() or field.default is None or kind is bool
            described = typer.Option(
                f"--{name.replace('_', '-')}",
                metavar=mark.metavar,
                help=mark.help,
                show_default=mark.default or (not plain and str(field.default)),
            )
        default = Parameter.empty if field.is_required() else None
        listed.append(Parameter(name, Parameter.KEYWORD_ONLY, default=default, annotation=Annotated[kind, described]))
    return listed


def _parsed_as(annotation: Any) -> Any:
    """Typer parses flags, numbers, choices and repeated options. The settings validate the rest from text."""
    kind = next(_alternatives(annotation))
    if get_origin(kind) in (list, tuple, dict):
        return list[str]
    return kind if kind in (bool, int, float) or get_origin(kind) is Literal else str


def _alternatives(annotation: Any) -> Iterator[Any]:
    if get_origin(annotation) is Annotated:
        yield from _alternatives(get_args(annotation)[0])
    elif get_origin(annotation) in (Union, UnionType):
        for alternative in get_args(annotation):
            yield from _alternatives(alternative)
    elif annotation is not NoneType:
        yield annotation
