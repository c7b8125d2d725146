"""The Jinja environment of all reports. It escapes every value."""

import base64
import re
import zlib
from typing import Any

import jinja2

TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("densedet.report"), autoescape=True, undefined=jinja2.StrictUndefined
)
TEMPLATES.filters["embed"] = lambda data, kind: f"data:image/{kind};base64,{base64.b64encode(data).decode()}"
TEMPLATES.filters["number"] = "{:,}".format
_HEADING = re.compile(r'<h2 id="([\w-]+)">([^<]+)</h2>')
_LONGEST_NAME = 240


def shortened(name: str) -> str:
    """A name of bounded length. It keeps both ends, and a checksum stands for the rest, so no two look the same."""
    if len(name) <= _LONGEST_NAME:
        return name
    return f"{name[:100]} …{zlib.crc32(name.encode(errors='replace')):08x}… {name[-100:]}"


TEMPLATES.filters["short"] = shortened


def page_of(template: str, **values: Any) -> bytes:
    """A page that extends page.html, with its sections as its list of contents."""
    page = TEMPLATES.get_template(template).render(**values)
    links = "".join(f'<a href="#{key}">{title}</a>' for key, title in _HEADING.findall(page))
    return page.replace("<nav></nav>", f'<nav aria-label="Contents">{links}</nav>', 1).encode()


def source_of(name: str) -> str:
    """The text of a script or a style sheet among the templates."""
    assert TEMPLATES.loader
    return TEMPLATES.loader.get_source(TEMPLATES, name)[0]
