import csv
import json
import shutil

import pytest
from python_calamine import CalamineWorkbook

from tests.conftest import SHELVES
from tests.driving import densedet, encoded, invoke, refusal, write_files
from tests.packs import COLOURS, pack, pack_shot
from tests.retail.fixtures import FACING, LEFT, PITCH, TOP, unit
from tests.retail.planned import statuses

pytestmark = pytest.mark.slow

PRODUCTS = {"c": "cola", "l": "lemonade", "w": "water", "k": "coffee", "t": "tea"}
FULL = ["cccclllwwwww", "kkkkkccccctt", "wwwllllllkkk"]
LATER = ["cccclllwwwww", "kkkkkccccc..", "wwwllclllkkk"]
PLAN = "product,shelf,position,facings\n" + "".join(
    f"{PRODUCTS[letter]},{level},{position},1\n"
    for level, shelf in enumerate(FULL, 1)
    for position, letter in enumerate(shelf, 1)
)
FACTS = "product,brand,gtin\ncola,Fizz,0012345678905\nlemonade,Fizz,\nwater,Alp,\n"
DETECTOR = f"""
import numpy as np
import densedet

CLASSES = {list(COLOURS)}
BODIES = np.array({[body for body, _ in COLOURS.values()]})
model = densedet.load_model()

def detect(picture):
    found = model.predict(picture)
    tones = np.array([picture.getpixel(((x1 + x2) / 2, 0.65 * y1 + 0.35 * y2)) for x1, y1, x2, y2 in found.boxes])
    return found.boxes, found.scores, np.abs(tones[:, None] - BODIES).sum(axis=2).argmin(axis=1)
"""


def stocked(shelves):
    picture = unit(["".join(place if place == "." else "#" for place in shelf) for shelf in shelves])
    for level, shelf in enumerate(shelves, 1):
        for at, letter in enumerate(shelf):
            if letter != ".":
                facing = pack(PRODUCTS[letter]).resize((FACING - 4, 92))
                picture.paste(facing, (LEFT + FACING * at + 2, TOP + PITCH * level - 114))
    return picture


def photos(folder, files):
    return write_files(folder / "photos", {name: encoded(picture, quality=95) for name, picture in files.items()})


def table(run, name, **where):
    rows = csv.DictReader((run / f"{name}.csv").read_text().splitlines())
    return [row for row in rows if all(row[column] == value for column, value in where.items())]


def judged(run, **where):
    return statuses({"compliance": table(run, "compliance", **where)})


@pytest.fixture(scope="module")
def desk(tmp_path_factory):
    shots = {f"catalog/{name}.jpg": pack_shot(name) for name in COLOURS}
    return write_files(tmp_path_factory.mktemp("desk"), shots | {"catalog/catalog.csv": FACTS, "plan.csv": PLAN})


@pytest.fixture(scope="module")
def audit(desk):
    return lambda images, run, *options: ["audit", images, "--out", run, "--workers", 0, *options]


@pytest.fixture(scope="module")
def weeks(desk, audit):
    """The command for two visits to North and one to South, without the catalogue and plan, and its JSON with them."""
    south = stocked(["cc..lllwwwww", "kkkkkccccctt", "wwwll..llkkk"])
    images = photos(
        desk,
        {
            "North/2026-03-01/a.jpg": stocked(FULL),
            "North/2026-03-08/a.jpg": stocked(LATER),
            "South/2026-03-08/a.jpg": south,
        },
    )
    command = audit(images, desk / "run", "--pattern", "{store}/{date}/*")
    return command, densedet(*command, "--catalog", desk / "catalog", "--planogram", desk / "plan.csv")


@pytest.fixture
def again(desk, weeks, tmp_path):
    shutil.copytree(desk / "run", tmp_path / "run")
    return [tmp_path / "run" if part == desk / "run" else part for part in weeks[0]]


def test_each_planned_facing_has_a_status(desk, weeks):
    run = desk / "run"
    assert judged(run, date="2026-03-01") == "oooooooooooo oooooooooooo oooooooooooo"
    assert judged(run, store="North", date="2026-03-08") == "oooooooooooo ooooooooooee ooooowoooooo"
    assert judged(run, store="South") == "ooeeoooooooo oooooooooooo oooooeeooooo"
    [wrong] = table(run, "compliance", status="wrong_product")
    assert (wrong["product"], wrong["found"], wrong["image"]) == ("lemonade", "cola", "North/2026-03-08/a.jpg")
    counts = {"ok": 65, "empty": 6, "wrong_product": 1, "unknown": 0, "not_seen": 0}
    assert weeks[1]["products"]["compliance"] == counts | {"score": round(65 / 72, 4)}


def test_shares_by_product_and_brand(desk, weeks):
    first = {row["product"]: row for row in table(desk / "run", "products", date="2026-03-01")}
    facings = {name: int(row["facings"]) for name, row in first.items()}
    assert facings == {"cola": 9, "lemonade": 9, "water": 8, "coffee": 8, "tea": 2, "": 0}
    assert (first["cola"]["share"], first["cola"]["gtin"]) == ("0.25", "0012345678905")
    assert float(first["cola"]["width_share"]) == pytest.approx(0.25, abs=0.02)
    brands = table(desk / "run", "brands", date="2026-03-01", known="true")
    assert [(row["brand"], row["facings"]) for row in brands] == [("Fizz", "18"), ("", "10"), ("Alp", "8")]
    sheets = {name.lower() for name in CalamineWorkbook.from_path(desk / "run" / "audit.xlsx").sheet_names}
    assert {"products", "brands", "compliance"} <= sheets


def test_a_gap_is_named_by_the_surest_evidence(desk, weeks, again, tmp_path):
    def named(run):
        return sorted((row["store"], row["product"], row["product_source"]) for row in table(run, "gaps"))

    tea = ("North", "tea", "last_visit")
    assert named(desk / "run") == [tea, ("South", "cola", "plan"), ("South", "lemonade", "plan")]
    assert [row["product"] for row in table(desk / "run", "products", status="gone")] == ["tea"]

    outcome = densedet(*again, "--catalog", desk / "catalog")
    assert named(tmp_path / "run") == [tea, ("South", "", ""), ("South", "lemonade", "neighbours")]
    assert (outcome["images"]["reused"], outcome["products"]["compliance"]) == (3, None)
    assert not (tmp_path / "run" / "compliance.csv").exists()


def test_a_corrected_plan_or_brand_shows_in_the_same_audit(desk, weeks, again, tmp_path):
    shutil.copytree(desk / "catalog", tmp_path / "catalog")
    command = (*again, "--catalog", tmp_path / "catalog", "--planogram", tmp_path / "plan.csv")
    write_files(tmp_path, {"plan.csv": PLAN})
    assert densedet(*command)["products"] == weeks[1]["products"]
    write_files(tmp_path, {"plan.csv": PLAN.replace("tea", "water")})
    densedet(*command)
    assert not table(tmp_path / "run", "compliance", product="tea")
    write_files(tmp_path, {"catalog/catalog.csv": FACTS.replace("Fizz", "Pop")})
    densedet(*command)
    assert table(tmp_path / "run", "brands", brand="Pop")


def test_a_gap_that_grows_keeps_what_stood_in_each_part(desk, audit, tmp_path):
    middles = ["kkkkkccccctt", "kkkkkccccc..", "kkkkkcc.....", "kkkkkcc.....", "kkkkkccccctt"]
    days = {f"A/2026-03-0{day}/a.jpg": stocked([FULL[0], shelf, FULL[2]]) for day, shelf in enumerate(middles, 1)}
    days["A/2026-03-04/a.jpg"].putpixel((0, 0), (0, 0, 0))  # or it would be a duplicate
    days["A/2026-03-05/a.jpg"].putpixel((0, 0), (0, 0, 0))
    options = ("--catalog", desk / "catalog", "--pattern", "{store}/{date}/*")
    densedet(*audit(photos(tmp_path, days), run := tmp_path / "run", *options))
    grown = {row["status"]: row["product"] for row in table(run, "changes", date="2026-03-03")}
    assert grown == {"still_empty": "tea", "newly_empty": "cola"}
    missing = {row["product"]: row["missing_facings"] for row in table(run, "products", date="2026-03-04")}
    assert (missing["tea"], missing["cola"]) == ("2", "3")
    assert [row["product"] for row in table(run, "products", status="new")] == ["tea"]


def test_the_terminal_sums_it_up(desk, again):
    text = invoke(*again, "--catalog", desk / "catalog", "--planogram", desk / "plan.csv").stdout
    assert "Plan:     90.3% compliant (65 ok, 6 empty, 1 wrong product)" in text
    assert "Named:    66 facings, and 0 unknown" in text


def test_a_bay_may_span_photos(desk, audit, tmp_path):
    whole = stocked(LATER)
    images = photos(tmp_path, {"a.jpg": whole.crop((0, 0, 476, 500)), "b.jpg": whole.crop((150, 0, 672, 500))})
    options = ("--catalog", desk / "catalog", "--planogram", desk / "plan.csv")
    assert densedet(*audit(images, tmp_path / "run", *options))["products"]["named"] == 34
    assert judged(tmp_path / "run") == "oooooooooooo ooooooooooee ooooowoooooo"


def test_a_detectors_own_classes_are_products(desk, audit, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(write_files(tmp_path, {"by_colour.py": DETECTOR, "facts/catalog.csv": FACTS}))
    options = ("--model", "by_colour:detect", "--count-threshold", 0.3, "--catalog", tmp_path / "facts")
    images = photos(tmp_path, {"a.jpg": stocked(LATER)})
    densedet(*audit(images, tmp_path / "run", *options, "--planogram", desk / "plan.csv"))
    assert judged(tmp_path / "run") == "oooooooooooo ooooooooooee ooooowoooooo"
    assert table(tmp_path / "run", "brands")[0]["brand"] == "Fizz"


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("plan.csv", PLAN + "tea,4,1,two\n", "plan.csv, line 38: facings is 'two'"),
        ("plan.json", json.dumps({"Products": []}), "plan.json, line 1: there is no list of Fixtures"),
    ],
    ids=["CSV", "JSON"],
)
def test_a_bad_plan_stops_the_audit_before_it_starts(desk, audit, tmp_path, name, text, message):
    images = photos(write_files(tmp_path, {name: text}), {"a.jpg": stocked(FULL)})
    options = ("--catalog", desk / "catalog", "--planogram", tmp_path / name)
    assert message in refusal(*audit(images, tmp_path / "run", *options))
    assert not (tmp_path / "run").exists()


def test_a_real_bay_from_pack_shots(audit, tmp_path):
    """The holes are model-labelled."""
    if not (sample := SHELVES.parent / "azure-samples" / "planogram").is_dir():
        pytest.skip(f"Azure's sample planogram is not at {sample}")
    images = write_files(tmp_path / "photos", {"shelf.jpg": (sample / "shelf.jpg").read_bytes()})
    options = ("--catalog", sample / "catalog", "--planogram", sample / "planogram.json")
    densedet(*audit(images, run := tmp_path / "run", *options))
    empty = table(run, "compliance", status="empty")
    assert [row["position"] for row in empty] == ["0056", "0030", "0003"]
    assert {row["product"] for row in table(run, "gaps", product_source="plan")} == {row["product"] for row in empty}
