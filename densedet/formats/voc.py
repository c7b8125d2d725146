"""Pascal VOC: an XML file for each photo."""

from xml.etree import ElementTree

from densedet.boxes import Size
from densedet.errors import InputError
from densedet.formats.labels import DEFAULT_CLASS, ClassNames, Labels, PhotoBuilder, blaming, number
from densedet.storage.location import Location


def read(folder: Location, files: list[str]) -> Labels:
    """A photo goes by its XML file's name: `<filename>` is often stale. Difficult objects are not counted."""
    classes, photos = ClassNames(), []
    for name in files:
        file = folder / name
        try:
            root = ElementTree.fromstring(file.read_bytes().lstrip())
        except ElementTree.ParseError as error:
            raise InputError(f"{file} is not valid XML: {error}.") from None
        if root.tag != "annotation":
            raise InputError(f"{file} is not a Pascal VOC file: its root is <{root.tag}>, not <annotation>.")
        with blaming(str(file)):
            size = Size(*(round(number(root.findtext(f"size/{side}") or 0, side)) for side in Size._fields))
        photos.append(PhotoBuilder(name.rpartition(".")[0], str(file), size if all(size) else None))
        for place, item in enumerate(root.findall("object"), 1):
            with blaming(f"{file}, object {place}"):
                box = [number(item.findtext(f"bndbox/{side}"), side) for side in ("xmin", "ymin", "xmax", "ymax")]
                label = classes.number(item.findtext("name", "").strip() or DEFAULT_CLASS)
                photos[-1].add(box, label, crowd=item.findtext("difficult", "").strip() == "1")
    return classes.labels(photos)
