"""Text is read as it was written, or refused. It is never garbled."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from densedet.errors import InputError
from densedet.formats.csv_writing import as_text, csv_file, from_text
from densedet.formats.labels.reading import read_labels
from densedet.options.files import Reading
from densedet.storage.location import Location
from tests.driving import write_files
from tests.formats.scoring import BOTH, SIZE
from tests.label_formats import as_json, as_voc, coco_document

LEGACY = {"cp1252": "café", "cp1251": "Молоко", "cp1250": "Łódź", "gbk": "可乐", "shift_jis": "お茶"}


def class_names(folder, name, data, encoding=None):
    return read_labels(Location.of(write_files(folder, {name: data}) / name), Reading(encoding=encoding)).classes.names


@given(
    name=st.text(st.characters(categories=["L"]), min_size=1, max_size=8),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-32"]),
)
def test_unicode_needs_no_option(tmp_path_factory, name, encoding):
    data = f"a.jpg,1,2,30,40,{name}\r\n".encode(encoding)
    assert class_names(tmp_path_factory.mktemp("text"), "labels.csv", data) == (name,)


@pytest.mark.parametrize(("encoding", "name"), LEGACY.items())
def test_another_encoding_must_be_named(tmp_path, encoding, name):
    data = f"a.jpg,1,2,30,40,{name}".encode(encoding)
    with pytest.raises(InputError, match=r"line 1: .*--encoding"):
        class_names(tmp_path, "labels.csv", data)
    assert class_names(tmp_path, "labels.csv", data, encoding) == (name,)


def test_one_stray_byte_is_found(tmp_path):
    with pytest.raises(InputError, match="line 2: the text is not UTF-8"):
        class_names(tmp_path, "labels.csv", "a.jpg,1,2,30,40,café\n".encode() + b"a.jpg,1,2,30,40,tea\xa0")


@pytest.mark.parametrize("declared", [True, False])
def test_xml_is_read_in_the_encoding_that_it_or_the_user_declares(tmp_path, declared):
    text = (as_voc(tmp_path, BOTH, classes={1: "可乐", 2: "茶"}) / "a.xml").read_text()
    data = ('<?xml version="1.0" encoding="gb2312"?>' * declared + text).encode("gb2312")
    assert class_names(tmp_path, "a.xml", data, None if declared else "gb2312") == ("可乐", "茶")


def test_json_may_have_a_byte_order_mark_and_pythons_nan(tmp_path):
    text = str(coco_document(BOTH, classes={1: "NaN", 2: "tea"}) | {"info": {"depth": "X"}})
    data = text.replace("'X'", "NaN").replace("'", '"').encode("utf-8-sig")
    assert class_names(tmp_path, "labels.json", data) == ("NaN", "tea")


@pytest.mark.parametrize(("text", "start"), [("image\ntea\n", b"image"), ("image\ncafé\n", b"\xef\xbb\xbfimage")])
def test_a_table_gets_the_mark_that_excel_needs_only_if_it_needs_it(tmp_path, text, start):
    with csv_file(Location.of(tmp_path / "table.csv")) as file:
        file.write(text.encode())
    assert (tmp_path / "table.csv").read_bytes().startswith(start)
    assert (tmp_path / "table.csv").read_text("utf-8-sig") == text


@given(st.text("'=-+@a", max_size=4))
def test_text_that_looks_like_a_formula_comes_back_as_it_was(cell):
    assert from_text(as_text(cell)) == cell
    assert not as_text(cell).startswith(tuple("=-+@"))


@pytest.mark.parametrize("extra", [{}, {"note": "}, {"}, {"parts": [{"a": 1}, {"b": 2}]}])
def test_a_long_json_list_is_read_whole_and_its_faults_are_placed(tmp_path, extra):
    document = coco_document({"a.jpg": (SIZE, [(n % 90, 10, 99, 50, 0, 1) for n in range(3000)])})
    document["annotations"] = [box | extra for box in document["annotations"]]
    labels = read_labels(Location.of(as_json(tmp_path, document)))
    assert labels.targets.boxes[:, 0].tolist() == [n % 90 for n in range(3000)]
    document["annotations"][2500]["bbox"] = [1]
    with pytest.raises(InputError, match="annotation 2501: bbox"):
        read_labels(Location.of(as_json(tmp_path, document)))


def test_a_named_encoding_does_not_garble_the_commands_other_files(tmp_path):
    assert class_names(tmp_path, "labels.csv", "a.jpg,1,2,30,40,café".encode(), "cp1251") == ("café",)
