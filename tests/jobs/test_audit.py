import csv
import io
import shutil

import pyarrow.parquet as pq
import pytest
from PIL import ExifTags, Image

from densedet.inference.file import Model
from densedet.storage.location import Location
from densedet.training.scenes import draw_scene
from tests.driving import densedet, encoded, invoke, refusal, write_files
from tests.retail.fixtures import unit

pytestmark = pytest.mark.slow

FULL, GAPPY = unit(["#" * 12] * 3), unit(["#" * 12, "####....####", "#" * 12])
HERE = ("--workers", 0, "--max-failed", 0.5)
PATTERN = ("--pattern", "{store}/{date}/*")
TURNED = "=1+1/2026-03-08/<script>.jpg"


def table(folder, name):
    return list(csv.DictReader((folder / f"{name}.csv").read_text().splitlines()))


@pytest.fixture(scope="module")
def week(tmp_path_factory):
    folder, exif = tmp_path_factory.mktemp("week"), Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    exif.get_ifd(ExifTags.IFD.GPSInfo)[ExifTags.GPS.GPSLatitudeRef] = "N"
    files = {
        "=1+1/2026-03-01/a.jpg": encoded(FULL, quality=95),
        "=1+1/2026-03-01/again.jpg": encoded(FULL, quality=95),
        TURNED: encoded(GAPPY.rotate(90, expand=True), quality=95, exif=exif),
        "North/2026-03-08/a.jpg": encoded(FULL.resize((600, 446)), quality=80),
        "North/2026-03-08/wall.png": encoded(Image.new("RGB", (300, 300), "beige"), "PNG"),
        "South/2026-03-08/cut.jpg": encoded(FULL)[:9000],
    }
    write_files(folder / "photos", files)
    return folder, densedet("audit", folder / "photos", "--out", folder / "audit", *PATTERN, *HERE, "--overlays")


@pytest.fixture
def again(week, tmp_path):
    shutil.copytree(week[0] / "audit", tmp_path / "audit")
    return ["audit", week[0] / "photos", "--out", tmp_path / "audit", *HERE]


def test_every_file_has_one_row_and_what_was_not_measured_is_empty(week):
    rows = [(row["status"], row["count"], row["rows"], row["gaps"]) for row in table(week[0] / "audit", "photos")]
    assert rows == [
        ("ok", "36", "3", "0"),
        ("duplicate", "", "", ""),
        ("ok", "32", "3", "1"),
        ("ok", "36", "3", "0"),
        ("ok", "0", "", ""),
        ("failed", "", "", ""),
    ]
    _, duplicate, _, resized, wall, cut = table(week[0] / "audit", "photos")
    assert duplicate["reason"] == "the same file as =1+1/2026-03-01/a.jpg"
    assert resized["near_copy_of"].startswith("'=1+1/")
    assert (wall["flags"], "cut short" in cut["reason"]) == ("no shelf; hidden", True)


def test_the_totals_add_up(week):
    folder, result = week
    assert result["images"] == {"expected": 6, "ok": 4, "duplicate": 1, "failed": 1, "reused": 1}
    stored = {
        name: pq.read_table(folder / f"audit/{name}.parquet").to_pylist()
        for name in ("detections", "rows", "gaps", "visits")
    }
    assert len(stored["detections"]) == sum(row["facings"] for row in stored["rows"]) == 104
    assert result["facings"] == 32 + 36  # of each store's latest visit
    assert result["gaps"] == len(stored["gaps"]) == len(table(folder / "audit", "gaps")) == 1
    visits = [
        (row["store"], row["photos"], row["facings"], row["facings_change"], row["gaps_change"])
        for row in stored["visits"]
    ]
    assert visits == [
        ("=1+1", 2, 36, None, None),
        ("=1+1", 1, 32, -4, 1),
        ("North", 2, 36, None, None),
        ("South", 1, None, None, None),
    ]
    assert [(row["rank"], row["store"]) for row in table(folder / "audit", "stores")] == [
        ("1", "'=1+1"),
        ("2", "North"),
        ("", "South"),
    ]


def test_names_stay_text_and_no_output_holds_a_photo_or_its_gps(week):
    out = week[0] / "audit"
    cells = [cell for file in out.glob("*.csv") for row in csv.reader(file.read_text().splitlines()) for cell in row]
    assert "'" + TURNED in cells
    assert not [cell for cell in cells if cell.startswith("=")]
    page = (out / "report.html").read_text()
    assert ("&lt;script&gt;.jpg" in page, "<script>.jpg" in page) == (True, False)
    overlay = Image.open(io.BytesIO((out / f"overlays/{TURNED}.jpg").read_bytes()))
    assert (overlay.size, dict(overlay.getexif())) == (GAPPY.size, {})
    assert not [file for file in out.rglob("*") if file.is_file() and b"Exif\0" in file.read_bytes()]


@pytest.mark.parametrize(
    "text",
    [
        "Image;Store ID;Visit date\nnorth\\2026-03-08\\A.JPG;Leeds;14/03/2026\nwall;LEEDS ;14/03/2026\ngone.jpg;York;",
        "Week 11\n\nfolder,store,date\nNorth,Leeds,2026-03-14\ngone,York,",
    ],
)
def test_a_spreadsheet_can_be_added_later_and_its_stray_rows_are_reported(again, tmp_path, text):
    result = densedet(*again, "--metadata", write_files(tmp_path, {"visits.csv": text}) / "visits.csv")
    assert [row[:4] for row in result["unmatched_metadata"]] == ["gone"]
    [store] = table(tmp_path / "audit", "stores")
    assert (store["store"], store["date"], store["photos"]) == ("Leeds", "2026-03-14", "2")


def test_it_resumes_and_refuses_as_eval_does(again, week, tmp_path):
    min(tmp_path.glob("audit/store/detect-*/*")).unlink()
    assert densedet("status", tmp_path / "audit")["state"] == "stopped"
    assert "Resuming: 5 of 6" in invoke(*again, *PATTERN).stderr
    assert (tmp_path / "audit/photos.csv").read_text() == (week[0] / "audit/photos.csv").read_text()
    assert "merger.name" in refusal(*again, "--merger", "nms")
    assert "fits no photo" in refusal(*again, "--pattern", "{store}/x/{date}")
    assert "1 of 6 photos failed" in densedet(*again, "--max-failed", 0.01, exits=3)["error"]
    assert "is an audit" in refusal("compare", tmp_path / "audit", tmp_path / "audit")


def test_a_set_gives_the_same_tables(week, tmp_path):
    densedet("pack", week[0] / "photos", "--out", tmp_path / "set", "--shard-size", 4)
    densedet("audit", tmp_path / "set", "--out", tmp_path / "audit", *PATTERN, *HERE)
    assert table(tmp_path / "audit", "photos") == table(week[0] / "audit", "photos")


def test_an_audit_among_its_photos_does_not_count_its_own_overlays(tmp_path):
    write_files(tmp_path, {"a.jpg": encoded()})
    assert "holds something else" in refusal("audit", tmp_path, "--out", tmp_path)
    for _ in range(2):
        assert densedet("audit", tmp_path, "--out", tmp_path / "audit", "--overlays", *HERE)["images"]["expected"] == 1


def test_bare_shelves_rank_first_and_a_visit_that_was_not_assessed_is_to_be_taken_again(tmp_path):
    wall = [encoded(Image.new("RGB", (300, 300), tone), "PNG") for tone in ("beige", "grey")]
    files = {
        "Bare/a.jpg": encoded(draw_scene(0, stocked=0).image),
        "Gappy/a.jpg": encoded(GAPPY, quality=95),
        "Walls/a.jpg": encoded(FULL, quality=95),
        "Walls/b.png": wall[0],
        "Walls/c.png": wall[1],
    }
    result = densedet(
        "audit", write_files(tmp_path / "photos", files), "--out", tmp_path / "audit", "--pattern", "{store}/*"
    )
    stores = table(tmp_path / "audit", "stores")
    assert [(row["rank"], row["store"], row["retake"]) for row in stores] == [
        ("1", "Bare", "false"),
        ("2", "Gappy", "false"),
        ("", "Walls", "true"),
    ]
    assert (float(stores[0]["empty_share"]) > 0.95, stores[2]["empty_share"]) == (True, "")
    assert (result["emptiest_stores"], result["unassessed_stores"]) == (["Bare", "Gappy"], ["Walls"])


def test_the_bundled_network_reads_the_shelves_for_a_model_that_cannot(tmp_path):
    bundled = Model.load()
    card = bundled.card.model_copy(
        update={"architecture": bundled.card.architecture.model_copy(update={"shelf": None})}
    )
    weights = {name: value for name, value in bundled.weights.items() if not name.startswith("shelf.")}
    Model(card, weights).save(Location.of(tmp_path / "plain"))
    photos = write_files(tmp_path / "photos", {"a.jpg": encoded(GAPPY, quality=95)})
    result = densedet(
        "audit", photos, "--out", tmp_path / "audit", "--model", tmp_path / "plain", "--precision", "fp32"
    )
    assert (result["facings"], result["gaps"], result["missing_facings"]) == (32, 1, 4)


def test_a_changed_gap_threshold_runs_no_network(again):
    result = densedet(*again, "--gap-threshold", 1)
    assert (result["gaps"], result["images"]["reused"], "network" in result["worker_seconds"]) == (0, 6, False)


def test_a_photo_for_which_memory_ran_out_is_tried_again(tmp_path, monkeypatch):
    def refuse(_):
        raise OSError("out of memory when reading image file")

    command = ["audit", write_files(tmp_path / "photos", {"a.jpg": encoded(FULL)}), "--out", tmp_path / "audit", *HERE]
    with monkeypatch.context() as patch:
        patch.setattr("PIL.ImageFile.ImageFile.load", refuse)
        assert "not enough memory" in densedet(*command, exits=3)["failures"]["a.jpg"]
    assert densedet(*command)["facings"] == 36
