"""The job that checks a machine or a cluster."""

from typing import Annotated

from pydantic import PositiveFloat

from densedet.options.base import DeviceOption, Job, Option
from densedet.storage.location import Location


class DoctorJob(Job):
    address: Annotated[str | None, Option("Check every node of this Ray cluster.", "HOST:PORT", "this machine")] = None
    images: Annotated[Location | None, Option("A folder or s3:// prefix of photos to try reading.", "IMAGES")] = None
    out: Annotated[Location | None, Option("A folder or s3:// prefix to try writing to. Nothing stays.", "RUN")] = None
    device: DeviceOption = "auto"
    seconds: Annotated[PositiveFloat, Option("For how long speed is measured.")] = 5
    no_ray: Annotated[bool, Option("Do not try starting Ray on this machine.")] = False
