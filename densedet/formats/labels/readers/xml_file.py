"""An XML file, in the encoding that it declares or, failing that, in the one that the user names."""

from contextlib import suppress

from lxml import etree

from densedet.errors import InputError
from densedet.formats.text import read_utf8
from densedet.storage.location import Location

Element = etree._Element


def read_xml(file: Location, encoding: str | None) -> Element:
    """The root. Entities are left as they are, so that a file cannot pull in another."""
    with suppress(etree.XMLSyntaxError):
        return _parse(file.read_bytes(), None)
    try:
        return _parse(read_utf8(file, encoding), "utf-8")
    except etree.XMLSyntaxError as error:
        raise InputError(f"{file} is not valid XML: {error.msg}.") from None


def _parse(data: bytes, encoding: str | None) -> Element:
    parser = etree.XMLParser(encoding=encoding, resolve_entities=False, remove_comments=True)
    return etree.fromstring(data.lstrip(), parser)
