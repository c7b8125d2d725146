"""Drawn products, and shelves that are stocked with them."""

from random import Random

from PIL import Image, ImageDraw

from densedet.training.scenes.paint import write
from tests.driving import encoded, write_files

PACK = (80, 120)
COLOURS = {
    "cola": ((200, 25, 30), (250, 250, 250)),
    "lemonade": ((245, 215, 30), (20, 130, 50)),
    "water": ((30, 90, 210), (170, 220, 250)),
    "coffee": ((90, 50, 25), (230, 170, 60)),
    "tea": ((30, 150, 70), (120, 30, 140)),
}


def pack(name):
    (body, ink), rng = COLOURS[name], Random(name)
    picture = Image.new("RGB", PACK, body)
    draw, top = ImageDraw.Draw(picture), rng.randint(45, 70)
    rng.choice([draw.ellipse, draw.rectangle])((rng.randint(5, 20), top, rng.randint(55, 75), top + 40), ink)
    write(picture, rng, (8, 10, 72, 35), ink)
    return picture


def pack_shot(name, ground="white"):
    """Off the middle of a wide margin."""
    picture = Image.new("RGB" if ground == "white" else "RGBA", (400, 400), ground)
    picture.paste(pack(name).resize((160, 240)), (40, 120))
    return encoded(picture, "JPEG" if ground == "white" else "PNG", quality=90)


def shelf(*rows, light=1.0):
    """A photo, and each facing's box and name. A row is names with spaces between."""
    picture, facings = Image.new("RGB", (780, 640), (45, 42, 40)), []
    for level, row in enumerate(rows):
        top = 40 + 190 * level
        picture.paste((205, 205, 200), (0, top + PACK[1], picture.width, top + PACK[1] + 24))
        for place, name in enumerate(row.split()):
            picture.paste(pack(name), (left := 30 + 90 * place, top))
            facings.append(((left, top, left + PACK[0], top + PACK[1]), name))
    return encoded(picture.point(lambda level: level * light), quality=90), facings


def write_shelves(folder, photos, relabel=lambda photo, place, name: name):
    """`folder`/images and labels.csv, from results of `shelf` by file name."""
    rows = [
        f"{photo},{','.join(map(str, box))},{relabel(photo, place, name)},780,640\n"
        for photo, (_, facings) in photos.items()
        for place, (box, name) in enumerate(facings)
    ]
    images = {f"images/{photo}": data for photo, (data, _) in photos.items()}
    write_files(folder, images | {"labels.csv": "".join(rows)})
    return folder / "images", folder / "labels.csv"
