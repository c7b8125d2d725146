"""The settings of `predict`."""

from typing import Annotated

from pydantic import PositiveInt

from densedet.options.base import Option
from densedet.options.files import Writing
from densedet.options.runs import PHOTOS, Detecting
from densedet.settings import Share
from densedet.storage.location import Location


class PredictJob(Writing, Detecting):
    images: Annotated[Location, PHOTOS]
    count_threshold: Annotated[Share | None, Option("The least score that counts.", default="the model's")] = None
    pick: Annotated[PositiveInt | None, Option("Write only the photos most worth labelling.", "N", "all")] = None
