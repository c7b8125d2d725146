"""Pascal VOC: an XML file for each photo."""

from densedet.errors import InputError
from densedet.formats.columns import score_among
from densedet.formats.labels.box_file import BoxFile, Collector, Source, blaming, number, size_of
from densedet.formats.labels.readers import shapes
from densedet.formats.labels.readers.xml_file import Element, read_xml
from densedet.formats.names import Entry
from densedet.storage.location import Location


def read(folder: Location, files: list[str], source: Source) -> BoxFile:
    """A photo goes by its XML file's name: `<filename>` is often stale. Difficult objects are not counted."""
    collector = Collector(source, "Pascal VOC")
    for name in files:
        root = read_xml(file := folder / name, source.encoding)
        if root.tag != "annotation":
            raise InputError(f"{file} is not a Pascal VOC file: its root is <{root.tag}>, not <annotation>.")
        with blaming(str(file)):
            size = size_of(root.findtext("size/width"), root.findtext("size/height"))
        collector.photos.append(Entry(name.rpartition(".")[0], str(file), size))
        for place, item in enumerate(root.iterfind("object"), 1):
            fields = {child.tag: (child.text or "").strip() for child in item}
            if fields.get("deleted") == "1":
                collector.left_out["deleted objects"] += 1
                continue
            with blaming(origin := f"{file}, object {place}"):
                crowd = fields.get("difficult", "").lower() in ("1", "true")
                collector.add(_box(item), fields.get("name"), origin, score=score_among(fields), crowd=crowd)
    return collector.build()


def _box(item: Element) -> list[float]:
    """CVAT keeps a rotation among the attributes, and LabelMe's XML has a polygon or a mask's box."""
    if item.find("bndbox") is None and (points := item.findall("polygon/pt")):
        return shapes.around([number(point.findtext(axis), axis) for axis in "xy"] for point in points)
    box = [
        number(item.findtext(f"bndbox/{side}", item.findtext(f"segm/box/{side}")), side)
        for side in ("xmin", "ymin", "xmax", "ymax")
    ]
    return shapes.around_rotated(
        box, number(item.findtext("attributes/attribute[name='rotation']/value") or 0, "rotation")
    )
