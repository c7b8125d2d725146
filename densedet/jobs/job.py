"""What every job takes and gives."""

from densedet.errors import DensedetError
from densedet.settings import Settings


class Job(Settings):
    """Its keys are the command's arguments and options, with underscores for hyphens."""


class Outcome(Settings):
    """What a job tells its user. `--json` prints it as it is."""

    def failure(self) -> DensedetError | None:
        """Why the command must exit with an error although it has results to show."""
        return None
