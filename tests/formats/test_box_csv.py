import pytest

from densedet.errors import InputError
from densedet.formats.labels.reading import read_labels
from densedet.storage.location import Location

HEADER = "image_name,x1,y1,x2,y2,class,image_width,image_height\n"
CLEAN = "café 1.jpg,1,2,30.5,40,object,200,100\ncafé 1.jpg,5,6,70,80,object,200,100\nb.jpg,0,0,9,9,object,200,100\n"
BOXES = {"café 1.jpg": [[1, 2, 30.5, 40], [5, 6, 70, 80]], "b.jpg": [[0, 0, 9, 9]]}
REORDERED = "Y2,Notes,X1,Image Name,y1,x2\n40,a,1,café 1.jpg,2,30.5\n80,,5,café 1.jpg,6,70\n9,c,0,b.jpg,0,9\n"


def read(folder, content):
    (folder / "labels.csv").write_bytes(content.encode() if isinstance(content, str) else content)
    return read_labels(Location.of(folder / "labels.csv"))


def boxes_by_photo(labels):
    entries = zip(labels.photos, labels.rows_by_photo(), strict=True)
    return {entry.name: labels.targets.boxes[rows].tolist() for entry, rows in entries}


SAVED_AS = {
    "clean": CLEAN,
    "header": HEADER + CLEAN,
    "six columns": CLEAN.replace(",200,100", ""),
    "class 0": CLEAN.replace("object", "0"),
    "other order and case": REORDERED,
    "byte-order mark": "\ufeff" + HEADER + CLEAN,
    "utf-16": (HEADER + CLEAN).replace(",", "\t").encode("utf-16"),
    "totals and a note": HEADER + CLEAN + "Total,6,8,109.5,129,,600,300\nChecked on Monday",
    "blank lines": "\n" + CLEAN.replace("\n", "\n\n,,,,,,,\n"),
    "doubled carriage returns": CLEAN.replace("\n", "\r\r\n"),
    "semicolons and decimal commas": (HEADER + CLEAN).replace(",", ";").replace("30.5", "30,5"),
    "title": "Shelf labels, week 12\nExported 2026-03-01,,,,,,,\n\n" + HEADER + CLEAN,
    "spaces": (HEADER + CLEAN).replace(",", " , "),
    "two files joined": HEADER + CLEAN.replace("b.jpg", HEADER + "b.jpg"),
}


@pytest.mark.parametrize("content", SAVED_AS.values(), ids=SAVED_AS)
def test_the_same_boxes_however_the_file_was_saved(tmp_path, content):
    labels = read(tmp_path, content)
    assert boxes_by_photo(labels) == BOXES
    assert len(labels.classes.names) == 1


@pytest.mark.parametrize("name", ["Nuë Gégî-Foçsünî.jpg", "抠鞍氛规.jpg", "Budo 👨‍🔬.jpg"])
def test_utf8_is_never_taken_for_another_encoding(tmp_path, name):
    assert read(tmp_path, f"{name},1,2,3,4").photos[0].name == name


def test_a_name_without_a_box_is_a_labelled_empty_shelf(tmp_path):
    assert [len(rows) for rows in read(tmp_path, "empty.jpg,,,,,\n" + CLEAN).rows_by_photo()] == [0, 2, 1]


def test_classes_are_numbered_by_name(tmp_path):
    labels = read(tmp_path, "a.jpg,0,0,9,9,tea\na.jpg,0,0,9,9,cola\na.jpg,0,0,9,9,tea\n")
    assert (labels.classes.names, labels.targets.labels.tolist()) == (("cola", "tea"), [1, 0, 1])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN + "b.jpg,nan,0,9,9,object,200,100", "line 4: x1 is 'nan'"),
        (CLEAN + "b.jpg,0,0,9", "line 4: "),
        ("b.jpg,one,two,three,four,object\n" + CLEAN, "line 1: x1 is 'one'"),
        (CLEAN + "b.jpg,50,50,9,9,object,200,100", "line 4: .* negative width"),
        (CLEAN + "b.jpg,0,0,9,9,object,400,200", "line 4: b.jpg has another size in .*line 3"),
        (CLEAN + ",0,0,9,9,object,200,100", "line 4: the photo's name is empty"),
        ("a.jpg;0;0;1,234;9", "line 1: '1,234' may have"),
        ("a.jpg;0,5;0;1.234;9", "line 1: '1.234' may have"),
        (
            "image,x,y,w,h\na.jpg,1,1,9,9",
            "line 1: x and y may be .*--label-columns image,x1,y1,width,height.*image,cx,cy",
        ),
        ("image,a,b,c,d\na.jpg,1,1,9,9", "line 1: the header .* is not understood"),
        ("a.jpg,0.1,0.1,0.4,0.9,object", "Give pixels"),
        (HEADER, "no rows"),
        ("", "no rows"),
    ],
)
def test_a_bad_file_names_the_line_and_the_cause(tmp_path, content, message):
    with pytest.raises(InputError, match=f"labels.csv.*{message}"):
        read(tmp_path, content)


@pytest.mark.parametrize("content", SAVED_AS.values(), ids=SAVED_AS)
def test_large_files_go_through_a_faster_parser_to_the_same_boxes(tmp_path, monkeypatch, content):
    monkeypatch.setattr("densedet.formats.table._ARROW_BYTES", 0)
    assert boxes_by_photo(read(tmp_path, content)) == BOXES


@pytest.mark.parametrize("large", [False, True])
def test_empty_shelves_and_line_numbers_in_either_parser(tmp_path, monkeypatch, large):
    monkeypatch.setattr("densedet.formats.table._ARROW_BYTES", 0 if large else 10**9)
    content = HEADER + '"empty, so far.jpg",,,,,,200,100\n\n' + CLEAN
    assert boxes_by_photo(read(tmp_path, content)) == {"empty, so far.jpg": []} | BOXES
    with pytest.raises(InputError, match="line 7: y2 is ''"):
        read(tmp_path, content + "b.jpg,1,2,3,,object,200,100")
