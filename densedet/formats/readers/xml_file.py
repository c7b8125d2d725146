"""An XML file, in the encoding that it declares."""

from lxml import etree

from densedet.errors import InputError
from densedet.formats.text import read_text
from densedet.storage.location import Location

Element = etree._Element


def read_xml(file: Location, encoding: str | None) -> Element:
    """The root. Entities are left as they are, so that a file cannot pull in another."""
    parser = etree.XMLParser(encoding=encoding and "utf-8", resolve_entities=False, remove_comments=True)
    try:
        return etree.fromstring(
            (read_text(file, encoding).encode() if encoding else file.read_bytes()).lstrip(), parser
        )
    except etree.XMLSyntaxError as error:
        raise InputError(
            f"{file} is not valid XML: {error.msg}. If its encoding is the cause, pass --encoding."
        ) from None
