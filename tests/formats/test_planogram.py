import json

import pytest
import xlsxwriter
from PIL import Image

from densedet.errors import InputError
from densedet.formats.metadata import read_metadata
from densedet.formats.retail.catalog import read_catalog
from densedet.formats.retail.planogram import read_planogram
from densedet.storage.location import Location

CLEAN = "product,shelf,position,facings\nCola,1,1,2\nMüsli,1,2,1\nWater Sparkling,2,1,1\nCola,2,10,1\n"
FACINGS = [(0, "Cola"), (0, "Cola"), (0, "Müsli"), (1, "Water Sparkling"), (1, "Cola")]


@pytest.fixture
def read(tmp_path):
    (folder := tmp_path / "catalog").mkdir()
    for name in ("Cola", "Müsli", "Water Sparkling"):
        Image.new("RGB", (20, 40)).save(folder / f"{name}.png")
    (folder / "catalog.csv").write_text("product,gtin\nCola,0012345678905\n")

    def read(text=None, name="plan.csv", **options):
        if text is not None:
            (tmp_path / name).write_text(text, "utf-8")
        return read_planogram(Location.of(tmp_path / name), read_catalog(Location.of(folder)), **options)

    return read


def facings(planogram):
    [bay] = planogram.bays_of()
    return list(zip(bay.levels.tolist(), bay.products, strict=True))


def workbook(file, **sheets):
    with xlsxwriter.Workbook(file) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate(rows):
                sheet.write_row(number, 0, row)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace(",", ";").replace("\n", "\r\n").upper(),
        f"Plan for week 12\n\n{CLEAN}\nTotal,,,5\nChecked on Monday\n",
        f"{CLEAN}Total shelf 2,,,2\nTotal:,6,14,5\n",
        "store,shelf,product,facings\nTotal,1,Cola,2\n,1,Müsli,1\n,2,Water Sparkling,1\nTOTAL,2,Cola,1\nSum,6,,5",
        "bay,shelf,product,facings\n1,1,Cola,2\n1.0,1,Müsli,1\n01,2,Water Sparkling,1\n1.,2,Cola,1",
        "Shelf No.,Pos,Product Name,No. of facings\n02,10,cola,1.0\n1,2,Müsli,\n2,9,Water  sparkling,1\n1,1,Cola,2",
        "shelf,product,facings\nTop,Cola,2\n,Müsli,1\n,Tea,0\nBottom,Water Sparkling,1\n,Cola,1",
        "EAN,Description,Shelf,Slot\n12345678905,COLA 33CL,A,A1\n12345678905,,A,A2\n,Müsli,A,A10\n"
        "9,Water Sparkling,B,B1\n0012345678905,,B,B2",
    ],
    ids=[
        "clean",
        "semicolons",
        "title and total",
        "sums",
        "a store named Total",
        "one bay",
        "any order",
        "merged cells",
        "gtins",
    ],
)
def test_a_plan_as_people_save_it(read, text):
    assert facings(read(text)) == FACINGS


def test_a_workbook(read, tmp_path):
    rows = [[12345678905, 1, 1, 2], ["Müsli", 1, 2, 1], ["Water Sparkling", 2, 1, 1], ["Cola", 2, 2, 1]]
    header = ["Product", "Shelf", "Position", "Facings"]
    workbook(tmp_path / "plan.xlsx", Notes=[["Read", "me"]], Plan=[["Week 12"], [], header, *rows])
    assert facings(read(name="plan.xlsx")) == FACINGS

    workbook(tmp_path / "plan.xlsx", Drinks=[header, *rows], Snacks=[header, *rows])
    assert [bay.name for bay in read(name="plan.xlsx").bays_of()] == ["Drinks", "Snacks"]

    workbook(tmp_path / "plan.xlsx", Plan=[[], header, ["Cola", 1, 1, 1.5]])
    with pytest.raises(InputError, match=r"plan\.xlsx, sheet Plan, line 3: facings is '1\.5'"):
        read(name="plan.xlsx")
    with pytest.raises(InputError, match="cannot be read as a workbook"):
        read(CLEAN, "plan.xlsx")


def test_metadata_may_be_a_workbook_too(tmp_path):
    workbook(tmp_path / "stores.xlsx", Empty=[], Stores=[["image", "store"], ["a.jpg", 17]])
    assert read_metadata(Location.of(tmp_path / "stores.xlsx"), ["a.jpg"]).facts == {"a.jpg": {"store": "17"}}


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("Cola,3,1,two", "line 6: facings is 'two'"),
        ("Cola,3,1,-1", "line 6: facings is '-1'"),
        ("Cola,3,1,4006381333931", "line 6: facings is '4006381333931'"),
        ("Cola,3,,1", "line 6: Cola has no position"),
        ("Cola,#N/A,1,1", "line 6: Cola has no shelf"),
        ("Cola,3,first,1", "line 6: position is 'first'"),
        (",3,1,2", "line 6: the row has facings but no product"),
        ("Cola,1,2,1", r"line 6: shelf 1, position 2 is already taken by Müsli \(line 3\)"),
        ("Water Sparklng,3,1,1", "line 6: there is no product Water Sparklng. If you mean Water Sparkling"),
        ("4.00638E+12,3,1,1", "line 6: a spreadsheet has rounded the gtin"),
    ],
)
def test_a_bad_row_is_named(read, row, message):
    with pytest.raises(InputError, match=rf"plan\.csv, {message}"):
        read(CLEAN + row)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no header"),
        ("product,facings\nCola,1", "no header"),
        ("product,shelf", "plans no facing"),
        ("product,shelf,shelf\nCola,1,2", "line 1: two columns are named shelf"),
        ("bay,product,shelf\n,Cola,1\n2,Cola,1", "line 2: Cola has no bay"),
        ("product,shelf\nTea,1", "line 2: there is no product Tea, nor any other"),
    ],
)
def test_a_bad_file_is_named(read, text, message):
    with pytest.raises(InputError, match=rf"plan\.csv.*{message}"):
        read(text)


def test_a_product_without_a_picture_gets_a_warning(read):
    planogram = read(CLEAN + "Tea,3,1,1")
    assert planogram.unpictured == {"Tea"}
    assert "no picture of Tea (line 6)" in planogram.understood.warnings[0]


def test_a_plan_needs_names(read, tmp_path):
    read(CLEAN)
    with pytest.raises(InputError, match="Add --catalog"):
        read_planogram(Location.of(tmp_path / "plan.csv"), None, ["object"])
    assert facings(read_planogram(Location.of(tmp_path / "plan.csv"), None, ["COLA", "müsli"]))[0] == (0, "COLA")


def test_the_stores_must_be_those_of_the_photos(read):
    text = "store,shelf,product\nNorth,1,Cola\nSouth,1,Cola"
    assert "no plan for East" in read(text, stores=[("north", None), ("East", None)]).understood.warnings[0]
    with pytest.raises(InputError, match="plans the stores North, South, but the photos are of no store"):
        read(text, stores=[(None, None)])


def azure(*more):
    places = [("1", "low", 1, 12), ("2", "top", 5, 2), ("1", "top", 0, 2), *more]
    return {
        "Products": [{"Id": "1", "Name": "Cola", "W": 4, "H": 8}, {"Id": "2", "Name": "Müsli", "W": 5, "H": 8}],
        "Fixtures": [
            {"Id": name, "X": x, "Y": y, "W": 10, "H": 1}
            for name, x, y in (("low", 0, 20), ("top", 0, 10), ("next", 10, 15))
        ],
        "Positions": [
            {"Id": f"p{number}", "ProductId": product, "FixtureId": fixture, "X": x, "Y": y}
            for number, (product, fixture, x, y) in enumerate(places)
        ],
    }


def test_azures_json(read):
    expected = [(0, "Cola"), (0, "Müsli"), (1, "Cola")]
    assert facings(read(json.dumps(azure()), "plan.json")) == expected
    assert facings(read(json.dumps({"planogram": azure()}).lower(), "plan.json")) == expected
    left, right = read(json.dumps(azure(("2", "next", 11, 7))), "plan.json").bays_of()
    assert (left.positions, right.positions) == (["p2", "p1", "p0"], ["p3"])


@pytest.mark.parametrize(
    ("position", "message"),
    [(("9", "top", 0, 0), "no entry of Products has the Id 9"), (("1", "top", None, 0), "X must be a number")],
)
def test_a_fault_in_json_has_its_line(read, position, message):
    text = json.dumps(azure(position), indent=1)
    line = text[: text.index('"p3"')].count("\n")
    with pytest.raises(InputError, match=rf"plan\.json, line {line}: {message}"):
        read(text, "plan.json")
    with pytest.raises(InputError, match=r"plan\.json, line 3: this is not valid JSON"):
        read(text[:19], "plan.json")
