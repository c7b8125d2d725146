"""The command line: parse, call a job, print. Heavy imports wait until a command runs."""

from densedet.cli.commands import app

__all__ = ["app"]
