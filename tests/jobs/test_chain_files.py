"""Plans, product lists and pack shots as chains and their suppliers keep them."""

import io
import json
import shlex
import sys
import tempfile
import zipfile
from pathlib import Path

import pytest
import xlsxwriter

from tests.driving import densedet, finish, launch, refusal, write_files
from tests.jobs.test_planograms import LATER, judged, photos, stocked, table
from tests.packs import pack_shot

GTINS = {
    "cola": "012345678905",
    "lemonade": "4006381333931",
    "water": "96385074",
    "coffee": "036000291452",
    "tea": "5012345678900",
}
SKUS = {name: f"A-10{number}" for number, name in enumerate(GTINS)}
SHELVES = [
    [("cola", 4), ("lemonade", 3), ("water", 5)],
    [("coffee", 5), ("cola", 5), ("tea", 2)],
    [("water", 3), ("lemonade", 6), ("coffee", 3)],
]
JUDGED = "oooooooooooo ooooooooooee ooooowoooooo"
LIST = "name,brand,EAN,Item no.\n" + "".join(f"{name},Acme,{GTINS[name]},{SKUS[name]}\n" for name in GTINS)


def sheet(header, row):
    places = [
        {"name": name, "gtin": GTINS[name], "sku": SKUS[name], "shelf": shelf, "at": at, "facings": facings}
        for shelf, own in enumerate(SHELVES, 1)
        for at, (name, facings) in enumerate(own, 1)
    ]
    return "\n".join([header, *(row.format(**place, line=line) for line, place in enumerate(places, 1)), ""])


PLAN = sheet("shelf,position,product,facings", "{shelf},{at},{name},{facings}")


@pytest.fixture(scope="module")
def desk(tmp_path_factory):
    photos(folder := tmp_path_factory.mktemp("chain"), {"a.jpg": stocked(LATER)})
    write_files(folder / "catalog", {f"{name}.jpg": pack_shot(name) for name in GTINS} | {"catalog.csv": LIST})
    return folder


@pytest.fixture
def audit(desk, tmp_path):
    """The command for a plan and a catalogue's files. All share one run, so the photo is detected once."""

    def audit(plan=PLAN, name="plan.csv", catalog=None):
        folder = write_files(Path(tempfile.mkdtemp(dir=tmp_path)), catalog) if catalog else desk / "catalog"
        options = ["--catalog", folder, "--planogram", write_files(tmp_path, {name: plan}) / name]
        return ["audit", desk / "photos", "--out", desk / "run", "--workers", 0, *options]

    return audit


def suggested(message):
    return shlex.split(message.rpartition("the likeliest: ")[2])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("rack_id,shelf_number,position_order,expected_sku,expected_facing", "R1,{shelf},{at},{sku},{facings}"),
        ("shelf,row,slot,code,facing_count", "U1,{shelf},{at},{gtin:0>14},{facings}"),
        ("Position,Shelf/Row,Reference,Facings Deep,Facings Wide,version", "{line},{shelf},'{gtin},4,{facings},1"),
    ],
)
def test_usual_headings_are_read(desk, audit, header, row):
    densedet(*audit(sheet(header, row)))
    assert judged(desk / "run") == JUDGED


@pytest.mark.slow
@pytest.mark.parametrize(
    ("header", "row", "columns"),
    [
        (
            "Woche 12\nLfd;Preis;Menge, breit;Platz;Boden;Ware",
            "{line};{facings},99;{facings};{at};{shelf};{name}",
            "shelf=Boden,position=Platz,facings=Menge, breit,product=Ware",
        ),
        (
            "shelf,position,product,Qty",
            "{shelf},{at},{name},{facings}",
            "shelf=shelf,position=position,facings=Qty,product=product",
        ),
        (
            "shelf,X (cm),product,facings",
            "{shelf},{at}0.5,{name},{facings}",
            "shelf=shelf,position=X (cm),facings=facings,product=product",
        ),
        (
            "shelf,product,facings,price",
            "{shelf},{name},{facings},{facings}.99",
            "shelf=shelf,position=,facings=facings,product=product",
        ),
        (
            "shelf,name,facings,Material",
            "{shelf},ITEM {line},{facings},{sku}",
            "shelf=shelf,position=,facings=facings,product=name,sku=Material",
        ),
        (
            "shelf,row,position,product,facings",
            "U1,{shelf},{line},{name},{facings}",
            "shelf=row,position=position,facings=facings,product=product,bay=shelf",
        ),
    ],
    ids=["no known heading", "facings", "positions", "no positions", "codes", "shelf or row"],
)
def test_a_refusal_shows_the_option_that_reads_the_plan(desk, audit, header, row, columns):
    command = audit(sheet(header, row))
    option = suggested(refusal(*command))
    assert option == ["--planogram-columns", columns]
    densedet(*command, *option)
    assert judged(desk / "run") == JUDGED


@pytest.mark.parametrize(
    ("columns", "message"),
    [("facings=Qty", "names Qty, and there is no such column"), ("shelf,product", "must be pairs")],
)
def test_a_wrong_option_is_refused(audit, columns, message):
    assert message in refusal(*audit(), "--planogram-columns", columns)


def test_a_row_of_shelves_is_not_taken_for_a_level(audit):
    plan = "row,shelf,position,product\n" + "".join(f"{r},{s},1,cola\n" for r in "ABC" for s in (1, 2))
    assert "position 1 is already taken" in refusal(*audit(plan))


@pytest.mark.slow
@pytest.mark.parametrize("header", ["shelf,position,product,facings,brand", "shelf,,product,facings,brand"])
def test_only_sums_are_dropped_as_totals(desk, audit, header):
    rows = ["1,1,Total Care,2,", ",2,cola,3,Total", ",3,Total 0%,1,", ",,Subtotal,6,", "2,1,tea,4,", "2,2,Total,1,"]
    rows += ["2,,Total,5,", ",,Shelf 2 total,5,", "Total,,5,11,", ",,Grand total:,11,"]
    densedet(
        *audit("\n".join([header, *rows]), catalog={f"{n}.jpg": pack_shot("tea") for n in ("Total 0%", "cola", "tea")})
    )
    planned = [row["product"] for row in table(desk / "run", "compliance")]
    assert planned == ["Total Care"] * 2 + ["cola"] * 3 + ["Total 0%"] + ["tea"] * 4 + ["Total"]


def test_what_may_be_a_product_or_a_sum_is_asked_about(audit):
    assert "line 3: Total Drinks may be" in refusal(*audit("shelf,product,facings\n1,cola,2\n,Total Drinks,2"))


def psa(fixture_type=0, segments=(120,)):
    """The shelves from the bottom up, and each one's positions from the right."""
    lines = ["PROSPACE SCHEMATIC FILE", "; Version 2017.2.0", "; Codepage=1252", "Project,Café"]
    lines += [f'Product,{GTINS[name]},{SKUS[name]},CAFÉ\\, 6\\" {name},,10,18,5' for name in GTINS]
    lines += ["Planogram,Drinks,,120,100", *(f"Segment,,,0,{width}" for width in segments)]
    for level, shelf in enumerate(reversed(SHELVES)):
        lines.append(f"Fixture,{fixture_type},Shelf,,0,120,{level * 30},1")
        x = 120
        for name, facings in reversed(shelf):
            x -= 10 * facings
            y = level * 30 + 1 - (fixture_type > 0) * (10 + facings)
            lines.append(f"Position,{GTINS[name]},,,{x},{10 * facings},{y},18,0,5,0,0,0,0,{facings},1,4")
    return "\r\n".join(lines).encode("cp1252")


@pytest.mark.slow
@pytest.mark.parametrize("fixture_type", [0, 6], ids=["shelves", "bars"])
def test_blue_yonders_psa(desk, audit, fixture_type):
    densedet(*audit(psa(fixture_type), "plan.PSA"))
    assert judged(desk / "run") == JUDGED


@pytest.mark.slow
def test_each_segment_of_a_psa_is_a_bay(desk, audit):
    densedet(*audit(psa(segments=(50, 70)), "plan.psa"))
    bays = {row["bay"]: row["planned"] for row in table(desk / "run", "planograms")}
    assert bays == {"Drinks / 1": "15", "Drinks / 2": "21"}


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (psa()[:-20], "line 23: the Position record is cut short"),
        (psa().replace(b"Position,96385074", b"Position,7"), "line 15: no Product record"),
        (PLAN, "no Planogram record"),
    ],
    ids=["cut", "product", "sheet"],
)
def test_a_bad_psa_is_refused(audit, data, message):
    assert message in refusal(*audit(data, "plan.psa"))


def pack_shots(*patterns):
    return {
        pattern.format(name=name, gtin=gtin, short=int(gtin), sku=SKUS[name]): pack_shot(name)
        for name, gtin in GTINS.items()
        for pattern in patterns
    }


@pytest.mark.slow
@pytest.mark.parametrize(
    ("files", "listed", "named"),
    [
        (["{gtin}.1.jpg", "{gtin:0>14}_C1N1.jpg"], LIST, "{sku}"),
        (["MAT_{sku}_front.jpg", "{name}.jpg", "{short}/1.jpg"], LIST, "{gtin:0>13}"),
        (["{sku}.jpg"], LIST + "cola,Acme,7610057001234,A-100\ncola,Acme,7610057001241,B-1\n", "{gtin}"),
        (["{gtin}.1.jpg", "{gtin:0>14}_C1N1.jpg"], None, "{gtin:0>13}"),
    ],
    ids=["GS1's names", "name, sku and gtin", "two gtins, and a namesake", "no list"],
)
def test_products_join_by_name_sku_or_gtin(desk, audit, files, listed, named):
    catalog = pack_shots(*files) | ({"catalog.csv": listed} if listed else {})
    densedet(*audit(sheet("shelf,product,facings", f"{{shelf}},{named},{{facings}}"), catalog=catalog))
    assert judged(desk / "run") == JUDGED
    products = [row for row in table(desk / "run", "products") if row["product"]]
    assert [row["brand"] for row in products] == ["Acme" if listed else ""] * 5


@pytest.mark.slow
@pytest.mark.parametrize("header", ["Ware,Marke,EAN,Nr", "name,brand,EAN,Nr"])
def test_a_refusal_shows_the_option_that_reads_the_product_list(desk, audit, header):
    rows = [f"{name} 1 l,Acme,{gtin},{SKUS[name]}" for name, gtin in GTINS.items()]
    catalog = pack_shots("{sku}.jpg") | {"catalog.csv": "\n".join([header, *rows])}
    command = audit(sheet("shelf,sku,facings", "{shelf},{sku},{facings}"), catalog=catalog)
    densedet(*command, *suggested(refusal(*command)))
    assert judged(desk / "run") == JUDGED
    assert table(desk / "run", "products", product="cola 1 l")


def test_the_check_of_a_catalogue_takes_that_option_too(tmp_path):
    listed = LIST.replace("name,brand,EAN,Item no.", "Ware,Marke,Strichcode,Nr")
    folder = write_files(tmp_path, pack_shots("{sku}.jpg") | {"catalog.csv": listed})
    assert "--catalog-columns" in refusal("catalog", folder)
    assert densedet("catalog", folder, "--catalog-columns", "product=Ware,sku=Nr")["products"] == len(GTINS)


def test_a_code_of_two_products_is_refused(audit):
    listed = {"catalog.csv": LIST.replace(SKUS["tea"], SKUS["cola"])}
    assert "line 6: line 2 gives A-100 other" in refusal(*audit(catalog=pack_shots("{sku}.jpg") | listed))
    plan = "shelf,sku\n1,A-100"
    assert "A-100 may be any of cola, tea" in refusal(*audit(plan, catalog=pack_shots("{name}.jpg") | listed))
    assert "96385074 is water, not cola" in refusal(*audit("shelf,product,gtin\n1,cola,96385074"))


@pytest.mark.slow
def test_a_damaged_cache_of_references_changes_no_name(desk, audit, tmp_path, monkeypatch):
    monkeypatch.setattr("densedet.recognition.references.user_cache_path", lambda _: tmp_path / "cache")
    densedet(*audit())
    [cache] = (tmp_path / "cache").iterdir()
    whole = cache.read_bytes()
    cache.write_bytes(whole[:-2000] + bytes(byte ^ 0x80 for byte in whole[-2000:]))
    densedet(*audit())
    assert (judged(desk / "run"), cache.read_bytes()) == (JUDGED, whole)


def workbook(cells, repeated=""):
    """`repeated` replaces the text `@`, which lets it be longer than Excel would."""
    with xlsxwriter.Workbook(written := io.BytesIO()) as book:
        page = book.add_worksheet()
        for place, text in cells.items():
            page.write(place, text)
    with zipfile.ZipFile(written) as parts, zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as out:
        for name in parts.namelist():
            out.writestr(name, parts.read(name).replace(b">@<", f">{repeated}<".encode()))
    return packed.getvalue()


TOO_LARGE = {
    "far.xlsx": (lambda: workbook({"XFD5001": "x"}), "stray cell"),
    "wide.xlsx": (lambda: workbook({"A1": "shelf", "XFD5001": "x"}), "stray cell"),
    "long.xlsx": (lambda: workbook({f"A{row}": "@" for row in range(1, 3000)}, "x" * 5_000_000), "long text"),
    "ragged.csv": (lambda: "a,b\n" * 50_000 + "," * 16_000, "line 50001 has 16,001 cells"),
    "shelf.csv": (lambda: "shelf,product,facings,stacked\n" + "1,cola,200,20\n" * 10, "shelf to over 2,000 facings"),
    "bay.csv": (
        lambda: "shelf,product,facings\n" + "".join(f"{shelf},cola,200\n" for shelf in range(99)),
        "bay to over 10,000 facings",
    ),
    "shelf.psa": (lambda: psa().replace(b",3,1,4", b",200,20,4"), "shelf to over 2,000 facings"),
    "deep.json": (lambda: "[" * 200_000, "nested too deeply"),
}


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux caps a process's memory")
@pytest.mark.parametrize("name", TOO_LARGE)
def test_a_small_file_that_asks_for_much_is_refused(audit, name):
    make, message = TOO_LARGE[name]
    command = launch(*audit(make(), name), prefix=["prlimit", f"--data={2 << 30}"])
    assert message in finish(command, exits=2)["error"]


DEEP = "[" * 100_000 + "]" * 100_000
BOX = {"image_id": 1, "category_id": 1, "bbox": [1, 1, 5, 5]}


@pytest.mark.parametrize(
    "document",
    [
        "@",
        {"images": [{"id": 1, "file_name": "a.jpg"}], "annotations": [BOX | {"segmentation": "@"}]},
        [BOX, BOX | {"bbox": "@"}],
        [{"data": {"image": "a.jpg"}, "annotations": []}, {"data": "@"}],
        {"imagePath": "a.jpg", "shapes": [{"points": "@"}]},
    ],
    ids=["bare", "COCO", "COCO's results", "Label Studio", "LabelMe"],
)
def test_deeply_nested_labels_are_refused(desk, tmp_path, document):
    write_files(tmp_path, {"labels.json": json.dumps(document).replace('"@"', DEEP)})
    assert "labels.json" in refusal(
        "pack", desk / "photos", "--labels", tmp_path / "labels.json", "--out", tmp_path / "set"
    )
