"""Decoding a video as phones record it: MP4 or MOV, in H.264 or HEVC, and turned by its metadata."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from typing import BinaryIO

import av
import numpy as np
from av.container import InputContainer
from PIL import Image

from densedet.boxes import Size
from densedet.errors import PhotoError

MOST_MINUTES, MOST_PIXELS = 30, 8192 * 4320
_SAMPLES_A_SECOND, _HIGH_RATE = 15, 40
_GREY_PIXELS = 130_000
_CUT_SECONDS = 0.5
"""A video is cut if it ends so much earlier than its index says."""


class Sample:
    """A decoded frame. Only those that are chosen are ever converted in full."""

    def __init__(self, frame: av.VideoFrame, seconds: float, grey: np.ndarray) -> None:
        self._frame, self.seconds, self.grey = frame, seconds, grey
        """`grey` is small, and not turned."""

    def picture(self) -> Image.Image:
        """Upright."""
        try:
            degrees = self._frame.rotation
        except ValueError:
            raise PhotoError("the rotation in its metadata is damaged") from None
        return Image.fromarray(self._frame.to_ndarray(format="rgb24")).rotate(degrees, expand=True)


class Video:
    def __init__(self, container: InputContainer) -> None:
        if not container.streams.video or not container.streams.video[0].codec_context:
            raise PhotoError("it holds no video in a codec that is read")
        self._container, self._stream = container, container.streams.video[0]
        self.seconds = float((self._stream.duration or 0) * (self._stream.time_base or 0))
        self.fault: str | None = None
        """Once it has been read to its end: why some of it is missing."""
        if self.seconds > 60 * MOST_MINUTES:
            raise PhotoError(f"it is over the limit of {MOST_MINUTES} minutes; film each aisle on its own")
        if (codec := self._stream.codec_context).width * codec.height > MOST_PIXELS:
            raise PhotoError(f"{codec.width} x {codec.height} px is over the limit of 8K")

    def time_taken(self, *, local: bool) -> datetime | None:
        """Only iPhones note the `local` time. The other is in UTC."""
        with suppress(KeyError, ValueError):
            text = self._container.metadata["com.apple.quicktime.creationdate" if local else "creation_time"]
            if (taken := datetime.fromisoformat(text)).year > 2002:
                return taken.replace(tzinfo=None)
        return None

    def samples(self) -> Iterator[Sample]:
        """Up to 15 for each second, whatever its frame rate."""
        self._stream.codec_context.thread_type = "AUTO"
        if (self._stream.average_rate or 0) > _HIGH_RATE:
            self._stream.codec_context.skip_frame = "NONREF"
        scaler, start, due, seconds = av.video.reformatter.VideoReformatter(), None, 0.0, 0.0
        for frame in self._frames():
            start = frame.time or 0 if start is None else start
            if (seconds := (frame.time or 0) - start) >= due:
                due = seconds + 0.9 / _SAMPLES_A_SECOND
                size = Size(frame.width, frame.height).scaled(
                    min(_GREY_PIXELS / (frame.width * frame.height), 1) ** 0.5
                )
                yield Sample(frame, seconds, scaler.reformat(frame, *size, "gray", interpolation="AREA").to_ndarray())
        if start is None:
            raise PhotoError("none of its frames can be decoded")
        if seconds + 2 / float(self._stream.average_rate or 30) < self.seconds - _CUT_SECONDS:
            self.fault = f"the video is cut after {seconds:.1f} s of {self.seconds:.1f} s"
        elif self.fault:
            self.fault = f"the video is cut or damaged, and {seconds:.1f} s of it could be read"

    def _frames(self) -> Iterator[av.VideoFrame]:
        """Those that can be decoded. After a damaged packet it goes on with the next."""
        for packet in self._packets():
            try:
                yield from (
                    frame for frame in self._stream.decode(packet) if frame.pts is not None and not frame.is_corrupt
                )
            except av.FFmpegError:
                self.fault = "damaged"

    def _packets(self) -> Iterator["av.Packet[av.VideoStream] | None"]:
        """The whole ones, and then None, which flushes the decoder."""
        try:
            for packet in self._container.demux(self._stream):
                if packet.is_corrupt:
                    self.fault = "damaged"
                elif packet.size:
                    yield packet
        except av.FFmpegError:
            self.fault = "damaged"
        yield None


@contextmanager
def opened_video(file: BinaryIO) -> Iterator[Video]:
    """Raises `PhotoError`. The format is fixed, since a playlist under this name could point anywhere."""
    try:
        container = av.open(file, "r", format="mov")
    except (av.FFmpegError, ValueError):  # the second is a seek before the file's start
        raise PhotoError("it is no MP4 or MOV video, or was cut before its index, which phones write last") from None
    with container:
        yield Video(container)
