"""Videos in an audit."""

import pickle
import shutil

import av
import cv2
import numpy as np
import pytest

from densedet.media import videos
from densedet.pipeline.driver import Driver
from tests.driving import densedet, encoded, invoke, write_files
from tests.report.stores import rows
from tests.retail.fixtures import unit

pytestmark = pytest.mark.slow

AISLE = unit(["#" * 28, "#" * 12 + "...." + "#" * 12, "#" * 28, "#" * 28])
OPTIONS = ("--pattern", "{store}/*", "--workers", 0, "--max-failed", 1)
WIDTH = 560


def panned(count):
    """Every third frame is shaken."""
    for number, along in enumerate(np.interp(range(count), [0, 2 * count / 3, count], [0, 1, 0.5])):
        left = round(along * (AISLE.width - WIDTH))
        frame = np.asarray(AISLE.crop((left, 0, left + WIDTH, AISLE.height)))
        yield cv2.blur(frame, (15, 1)) if number % 3 == 1 else frame


def film(file, *, rate=15, codec="libx264", turn=0, metadata=(), **options):
    """Five seconds along the aisle, and half way back. A player turns its frames anticlockwise by `turn` degrees."""
    file.parent.mkdir(parents=True, exist_ok=True)
    with av.open(file, "w", options=options) as container:
        container.metadata.update(metadata)
        stream = container.add_stream(codec, rate, {"preset": "ultrafast", "crf": "20"})
        stream.codec_context.width, stream.codec_context.height = (WIDTH, AISLE.height)[:: -1 if turn % 180 else 1]
        stream.set_display_rotation(turn)
        for frame in panned(5 * rate):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(np.rot90(frame, -turn // 90).copy(), "rgb24")))
        container.mux(stream.encode())
    return file.read_bytes()


@pytest.fixture(scope="module")
def audit(tmp_path_factory):
    photos = tmp_path_factory.mktemp("videos") / "photos"
    plain = film(photos / "plain/walk.mp4", metadata={"creation_time": "2026-03-04T10:00:00Z"})
    apple = {"com.apple.quicktime.creationdate": "2026-03-05T23:30:00-0800", "creation_time": "2026-03-06T07:30:00Z"}
    film(photos / "hevc/IMG_1.MOV", codec="libx265", turn=-90, metadata=apple, movflags="use_metadata_tags")
    quick = film(photos / "quick/VID_20260307_010203.mp4", rate=60, turn=180, movflags="faststart")
    files = {
        "still/a.jpg": encoded(AISLE, quality=95),
        "cut/walk.mp4": quick[: len(quick) // 3],
        "broken/no index.mp4": plain[: len(plain) // 2],
        "broken/list.mp4": "#EXTM3U\n#EXTINF:1,\n../plain/walk.mp4\n",
        "plain/walk again.mp4": plain,
    }
    densedet("audit", write_files(photos, files), "--out", photos.parent / "audit", *OPTIONS)
    return photos.parent / "audit"


def of(audit, table, store):
    return [row for row in rows(audit, table) if row["store"] == store]


@pytest.mark.parametrize(("store", "day"), [("plain", 4), ("hevc", 5), ("quick", 7)])
def test_a_pan_there_and_half_way_back_counts_as_the_aisle_does(audit, store, day):
    [still], [visit] = of(audit, "visits", "still"), of(audit, "visits", store)
    assert (visit["sections"], visit["gaps"], visit["date"].day) == (1, 1, day)
    assert visit["facings"] == pytest.approx(still["facings"], rel=0.05)


def test_each_file_has_one_row_and_its_frames_do_not_follow_the_frame_rate(audit):
    [copy, plain], [quick] = (
        sorted(of(audit, "photos", "plain"), key=lambda row: row["status"]),
        of(audit, "photos", "quick"),
    )
    assert (len(rows(audit, "photos")), copy["status"], plain["gaps"]) == (8, "duplicate", 1)
    assert plain["count"] == plain["counted_facings"] == of(audit, "visits", "plain")[0]["facings"]
    assert (plain["frames"], quick["frames"]) == (pytest.approx(8, abs=3), pytest.approx(plain["frames"], abs=2))
    assert {row["image"].partition("#t=")[0] for row in of(audit, "detections", "quick")} == {quick["image"]}


def test_the_sharp_frames_are_chosen(audit):
    """Three frames in ten are blurred."""
    frames = [cv2.imread(file, cv2.IMREAD_GRAYSCALE) for file in audit.glob("store/videos/*/*.jpg")]
    detail = [cv2.Sobel(frame, cv2.CV_32F, 2, 0).std() for frame in frames]
    assert np.mean(detail < np.median(detail) / 2) < 0.1


def test_a_cut_video_gives_what_it_holds_and_says_so(audit):
    [cut], [visit] = of(audit, "photos", "cut"), of(audit, "visits", "cut")
    assert (cut["status"], cut["flags"], visit["to_retake"]) == ("ok", "cut", 1)
    assert "the video is cut after 1." in cut["reason"]
    assert 40 < cut["count"] < 95
    assert [(row["status"], "no MP4" in row["reason"]) for row in of(audit, "photos", "broken")] == [
        ("failed", True)
    ] * 2


@pytest.fixture
def again(audit, tmp_path):
    shutil.copytree(audit.parent / "photos/hevc", tmp_path / "photos/hevc")
    return "audit", tmp_path / "photos", "--out", tmp_path / "audit", *OPTIONS


def test_a_video_is_decoded_once_and_its_frames_go_with_it(again, tmp_path, monkeypatch):
    first = densedet(*again)
    min(tmp_path.glob("audit/store/videos/*/*.jpg")).write_bytes(b"damaged")
    assert densedet(*again, "--overlays")["facings"] == first["facings"]
    assert len(list(tmp_path.glob("audit/overlays/hevc/*"))) == rows(tmp_path / "audit", "photos")[0]["frames"]
    monkeypatch.setattr(videos, "opened_video", None)
    assert densedet(*again)["images"] == {"expected": 1, "ok": 1, "duplicate": 0, "failed": 0, "reused": 1}
    write_files(tmp_path / "photos", {"hevc/a.jpg": encoded(AISLE)})
    (tmp_path / "photos/hevc/IMG_1.MOV").unlink()
    densedet(*again)
    assert not list(tmp_path.glob("audit/store/videos/*"))


def test_frames_reach_workers_that_cannot_see_the_run(again, audit, tmp_path, monkeypatch):
    def carried(*arguments):
        own = [task.portable() for task in tasks(*arguments)]
        assert all(pickle.loads(pickle.dumps(task.reader)).loaded for task in own)
        for file in tmp_path.glob("audit/store/videos/*/*.jpg"):
            file.unlink()
        return own

    tasks = Driver._tasks
    monkeypatch.setattr(Driver, "_tasks", carried)
    assert densedet(*again)["facings"] == of(audit, "visits", "hevc")[0]["facings"]


def test_a_video_past_the_limit_is_refused(again, monkeypatch):
    monkeypatch.setattr(videos, "MOST_MINUTES", 0)
    assert "over the limit of 0 minutes" in invoke(*again).stdout
