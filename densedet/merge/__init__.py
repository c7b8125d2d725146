"""Mergers turn a head's many overlapping candidates into one detection for each object."""

from typing import Annotated, Any, get_args

from pydantic import BeforeValidator, Field

from densedet.merge.em import Em
from densedet.merge.em_paper import EmPaper
from densedet.merge.nms import Nms, SoftNms

AnyMerger = Em | EmPaper | Nms | SoftNms


def _named(value: Any) -> Any:
    return {"name": value} if isinstance(value, str) else value


Merger = Annotated[AnyMerger, Field(discriminator="name"), BeforeValidator(_named)]
"""A settings field that takes a merger's name, or its name and settings."""

MERGERS: dict[str, AnyMerger] = {kind().name: kind() for kind in get_args(AnyMerger)}
"""Each merger with its default settings."""

__all__ = ["MERGERS", "AnyMerger", "Em", "EmPaper", "Merger", "Nms", "SoftNms"]
