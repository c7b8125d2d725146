"""A video that pans along an aisle and half way back, against the aisle's own picture.

python -m benchmarks.videos AISLE.jpg... [--seconds 60] [--rate 30] [--codec libx264] [--keep FOLDER]

Several pictures are set side by side. The audit runs as a command, and its memory is that of all its processes.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import av
import cv2
import numpy as np
import psutil
import pyarrow.parquet as pq
from PIL import Image, ImageOps

HEIGHT, WIDTH = 1920, 1080


def panned(aisle: np.ndarray, width: int, count: int, rng: np.random.Generator) -> Iterator[np.ndarray]:
    """Upright frames from a hand that sways, and now and then jerks."""
    height = len(aisle)
    for number, along in enumerate(np.interp(np.arange(count), [0, 2 * count / 3, count], [0, 1, 0.5])):
        phase = 40 * number / count
        turn = cv2.getRotationMatrix2D((width / 2, height / 2), 0.8 * np.sin(phase), 0.98 + 0.01 * np.sin(1.7 * phase))
        turn[:, 2] -= turn[:, :2] @ (along * (aisle.shape[1] - width), 0.004 * height * np.sin(2.3 * phase))
        frame = cv2.warpAffine(aisle, turn, (width, height))
        yield cv2.blur(frame, (15, 1)) if rng.random() < 0.3 else frame


def write_video(file: Path, frames: Iterator[np.ndarray], rate: int, codec: str) -> None:
    """As a phone does that is held upright: on their side, with the turn in the metadata."""
    with av.open(file, "w") as container:
        stream = container.add_stream(codec, rate, {"preset": "veryfast", "crf": "21"})
        stream.codec_context.width, stream.codec_context.height = HEIGHT, WIDTH
        stream.set_display_rotation(-90)
        for frame in frames:
            container.mux(
                stream.encode(av.VideoFrame.from_ndarray(cv2.rotate(frame, cv2.ROTATE_90_COUNTERCLOCKWISE), "rgb24"))
            )
        container.mux(stream.encode())


def audited(folder: Path) -> dict[str, float]:
    started, peak, out = time.monotonic(), 0, folder.with_name(f"{folder.name}-audit")
    command = psutil.Popen([sys.executable, "-m", "densedet", "audit", folder, "--out", out], stdout=subprocess.DEVNULL)
    while command.poll() is None:
        try:
            peak = max(peak, sum(each.memory_info().rss for each in (command, *command.children(recursive=True))))
        except psutil.Error:
            continue
        time.sleep(0.1)
    [visit], frames = (pq.read_table(out / f"{name}.parquet").to_pylist() for name in ("visits", "sections"))
    counts = {"facings": visit["facings"], "sections": visit["sections"], "frames": len(frames)}
    return counts | {"seconds": round(time.monotonic() - started, 1), "mib": peak >> 20}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pictures", type=Path, nargs="+")
    parser.add_argument("--seconds", type=int, default=60)
    parser.add_argument("--rate", type=int, default=30)
    parser.add_argument("--codec", default="libx264")
    parser.add_argument("--keep", type=Path)
    given = parser.parse_args()
    pictures = [ImageOps.exif_transpose(Image.open(file)).convert("RGB") for file in given.pictures]
    parts = [ImageOps.contain(picture, (100 * HEIGHT, HEIGHT)) for picture in pictures]
    with tempfile.TemporaryDirectory() as temporary:
        stills, filmed = ((given.keep or Path(temporary)) / name for name in ("stills", "video"))
        for folder in (stills, filmed):
            folder.mkdir(parents=True)
        for number, part in enumerate(parts):
            part.save(stills / f"{number}.jpg", quality=92)
        frames = panned(np.hstack(parts), WIDTH, given.seconds * given.rate, np.random.default_rng(0))
        write_video(filmed / "aisle.mp4", frames, given.rate, given.codec)
        print(json.dumps({"stills": audited(stills), "video": audited(filmed)}, indent=1))


if __name__ == "__main__":
    main()
