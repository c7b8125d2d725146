"""An XML file, in the encoding that it declares or, failing that, in the one that the user names."""

from lxml import etree

from densedet.errors import InputError
from densedet.formats.text import read_utf8
from densedet.storage.location import Location

Element = etree._Element


def read_xml(file: Location, encoding: str | None) -> Element:
    """The root. Entities are left as they are, so that a file cannot pull in another."""
    data = file.read_bytes().lstrip()
    for override in (None, encoding) if encoding else (None,):
        parser = etree.XMLParser(encoding=override and "utf-8", resolve_entities=False, remove_comments=True)
        try:
            return etree.fromstring(read_utf8(file, override).lstrip() if override else data, parser)
        except etree.XMLSyntaxError as error:
            fault = error.msg
    raise InputError(f"{file} is not valid XML: {fault}. If its encoding is the cause, pass --encoding.")
