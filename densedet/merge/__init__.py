"""Mergers turn a head's many overlapping candidates into one detection for each object."""

from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from densedet.merge.base import NoMerger
from densedet.merge.em import Em
from densedet.merge.em_paper import EmPaper
from densedet.merge.nms import Nms, SoftNms

AnyMerger = Em | EmPaper | Nms | SoftNms | NoMerger


def _named(value: Any) -> Any:
    return {"name": value} if isinstance(value, str) else value


Merger = Annotated[AnyMerger, Field(discriminator="name"), BeforeValidator(_named)]
"""A settings field that takes a merger's name, or its name and settings."""

MERGERS: dict[str, AnyMerger] = {merger.name: merger for merger in (Em(), EmPaper(), Nms(), SoftNms())}
"""Each merger that removes duplicates, with its default settings."""

__all__ = ["MERGERS", "AnyMerger", "Em", "EmPaper", "Merger", "Nms", "NoMerger", "SoftNms"]
