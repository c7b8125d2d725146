"""The Jinja environment of all reports. It escapes every value."""

import base64

import jinja2

TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("densedet.report"), autoescape=True, undefined=jinja2.StrictUndefined
)
TEMPLATES.filters["embed"] = lambda data, kind: f"data:image/{kind};base64,{base64.b64encode(data).decode()}"
TEMPLATES.filters["number"] = "{:,}".format


def source_of(name: str) -> str:
    """The text of a script or a style sheet among the templates."""
    assert TEMPLATES.loader
    return TEMPLATES.loader.get_source(TEMPLATES, name)[0]
