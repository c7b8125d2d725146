"""What every job takes and gives."""

from typing import Annotated

from pydantic import BeforeValidator

from densedet.data.location import Location
from densedet.errors import DensedetError
from densedet.settings import Settings

ModelFile = Annotated[Location | None, BeforeValidator(lambda value: None if value == "bundled" else value)]
"""None, or the word `bundled`, is the model inside the package."""


class Job(Settings):
    """Its keys are the command's arguments and options, with underscores for hyphens."""


class Outcome(Settings):
    """What a job tells its user. `--json` prints it as it is."""

    def failure(self) -> DensedetError | None:
        """Why the command must exit with an error although it has results to show."""
        return None
