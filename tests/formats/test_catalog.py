import io

import pytest
from PIL import Image

from densedet.errors import InputError
from densedet.formats.retail.catalog import read_catalog
from densedet.formats.retail.pack_shots import cut_out
from densedet.storage.location import Location
from tests.driving import encoded, write_files
from tests.packs import pack, pack_shot


def catalog(folder, sheet=None, pictures=("cola.jpg", "Still water/1.jpg", "Still water/2.PNG")):
    write_files(folder, dict.fromkeys(pictures, encoded()) | ({"catalog.csv": sheet} if sheet else {}))
    return read_catalog(Location.of(folder))


def test_a_product_is_a_picture_or_a_folder(tmp_path):
    pictures = ("cola.jpg", "Cola/side.jpg", "water 0.5/1.jpg", "water 0.5/group-007/1.jpg", ".hidden/1.jpg")
    products = catalog(tmp_path, pictures=pictures).products
    assert {name: len(product.pictures) for name, product in products.items()} == {"Cola": 2, "water 0.5": 2}


def test_folders_of_brands_are_not_taken_for_products(tmp_path):
    with pytest.raises(InputError, match="too deep"):
        catalog(tmp_path, pictures=["Acme/cola/1.jpg", "Acme/water/1.jpg"])


@pytest.mark.parametrize(
    "sheet",
    [
        "product,brand,gtin\ncola,Acme,0012345678905\n",
        "\ufeffOur range\r\n\r\nEAN;Product name;Brand;Price\r\n0012345678905; COLA ;Acme;1,50\r\n;;;\r\n",
        "product\tbrand\tgtin\ncola.jpg\tAcme\t'0012345678905\n".encode("utf-16"),
        'product,brand,gtin\ncola,Acme,"=""0012345678905"""\n',
    ],
)
def test_a_gtin_keeps_its_leading_zeros_however_the_sheet_is_saved(tmp_path, sheet):
    read = catalog(tmp_path, sheet)
    assert list(read.products) == ["Still water", "cola"]
    assert (read.products["cola"].brand, read.products["cola"].gtin) == ("Acme", "0012345678905")
    assert read.find("12345678905") == read.find("Cola") == read.products["cola"]


def test_a_picture_that_is_named_by_its_gtin_takes_the_name_in_the_sheet(tmp_path):
    read = catalog(tmp_path, "product,gtin\nCola 1/2 l,0012345678905\n", ["0012345678905.jpg"])
    assert [(name, len(product.pictures)) for name, product in read.products.items()] == [("Cola 1/2 l", 1)]


@pytest.mark.parametrize(
    ("sheet", "said"),
    [
        ("brand,gtin\nAcme,1\n", "line 1: no column is named product"),
        ("product,brand\ncola,Acme\n,Acme\n", "line 3: the product's name is empty"),
        ("product,brand\ncola,Acme\nCola,Other\n", "line 3: line 2 gives Cola other values"),
        ("product,brand\ncola,Acme\nStil water,Acme\n", "line 3: Stil water has no pictures. If it is Still water"),
        ("product,gtin\ncola,1.23457E+11\n", "line 2: a spreadsheet has rounded"),
        ("product,brand\nsku-1,Acme\n", "line 2: neither sku-1 nor any other row"),
    ],
)
def test_a_fault_in_the_sheet_is_given_with_its_line(tmp_path, sheet, said):
    with pytest.raises(InputError, match=f"catalog.csv, {said}"):
        catalog(tmp_path, sheet)


@pytest.mark.parametrize("ground", ["white", (0, 0, 0, 0)])
def test_a_pack_shot_is_cut_to_its_product(ground):
    assert cut_out(pack_shot("cola", ground)).picture.size == pytest.approx((160, 240), abs=6)


def test_a_pack_keeps_its_own_white_parts():
    assert cut_out(pack_shot("cola")).outline.crop((10, 10, 150, 230)).getextrema() == (255, 255)


def test_a_crop_of_a_shelf_is_kept_whole():
    data = encoded(pack("water"))
    assert cut_out(data).picture.tobytes() == Image.open(io.BytesIO(data)).tobytes()
