"""The whole pipeline on generated shelves, with the bundled model."""

from densedet import __version__
from densedet.jobs.evaluate import evaluate
from densedet.jobs.pack import pack
from densedet.jobs.scoring import Scored
from densedet.media.images import encode_jpeg
from densedet.options.files import PackJob
from densedet.options.runs import DemoJob, EvalJob
from densedet.progress import track
from densedet.settings import Settings
from densedet.storage.documents import claim
from densedet.storage.location import Location
from densedet.training.scenes import draw_scene


class DemoSpec(Settings):
    format_version: int = 1
    densedet: str = __version__
    scenes: int


def demo(job: DemoJob) -> Scored:
    claim(job.out, "demo.json", DemoSpec(scenes=job.scenes))
    images, labels = job.out / "images", job.out / "labels.csv"
    if not labels.is_file():
        write_scenes(images, labels, job.scenes)
    pack(PackJob(images=images, labels=labels, out=job.out / "set"), generated=True)
    return evaluate(EvalJob(set=job.out / "set", out=job.out / "run", workers=job.workers))


def write_scenes(images: Location, labels: Location, count: int) -> None:
    """Pictures, and their labels in SKU-110K's CSV. Training never draws these seeds."""
    rows = []
    for seed in track(range(count), "Drawing scenes", count):
        scene, name = draw_scene(seed), f"scene-{seed:03d}.jpg"
        (images / name).publish(encode_jpeg(scene.image, 92))
        corners = [",".join(f"{corner:.1f}" for corner in box) for box in scene.boxes] or [",,,"]
        rows += [f"{name},{box},object,{scene.image.width},{scene.image.height}\n" for box in corners]
    labels.publish("".join(rows).encode())
