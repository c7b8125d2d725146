"""A comparison as rows of text, as Markdown and as JUnit."""

import re
from typing import NamedTuple
from xml.etree import ElementTree

from densedet.evaluation.gate import Check, Comparison
from densedet.evaluation.names import NAMES

HEADINGS = ("Metric", "Baseline", "Run", "Change", "95% interval", "Tolerance", "Verdict")


class Row(NamedTuple):
    metric: str
    baseline: str
    run: str
    change: str
    interval: str
    tolerance: str
    verdict: str


def row_of(check: Check) -> Row:
    name = NAMES[check.metric]
    signed = f"+{name.style}"
    span = " to ".join(format(end, signed) for end in check.interval or ())
    figures = (
        name.show(check.baseline),
        name.show(check.run),
        format(check.change, signed),
        span,
        name.show(check.tolerance),
    )
    return Row(name.title, *figures, "pass" if check.passed else "FAIL")


def headline(comparison: Comparison) -> str:
    failed = [NAMES[check.metric].title for check in comparison.checks if not check.passed]
    return f"Regression in {', '.join(failed)}" if failed else "Passed: no worse than the baseline"


def as_markdown(comparison: Comparison) -> str:
    table = [HEADINGS, ("---", *["---:"] * 5, "---"), *map(row_of, comparison.checks)]
    lines = [f"## {headline(comparison)}", "", f"{_code(comparison.run)} against {_code(comparison.baseline)}", ""]
    lines += [f"| {' | '.join(row)} |" for row in table]
    worsened = [
        f"{_code(photo.image)}: {photo.mistakes_before} to {photo.mistakes} mistakes" for photo in comparison.worsened
    ]
    sections = {
        "What changed": [_code(change) for change in comparison.changes],
        f"Photos that lost their results ({len(comparison.lost):,})": [_code(photo) for photo in comparison.lost[:20]],
        "Most worsened photos": worsened,
    }
    for title, items in sections.items():
        lines += ["", f"### {title}", "", *(f"- {item}" for item in items)] if items else []
    return "\n".join(lines) + "\n"


def as_junit(comparison: Comparison) -> bytes:
    failures = sum(not check.passed for check in comparison.checks)
    root = ElementTree.Element("testsuites")
    suite = ElementTree.SubElement(
        root, "testsuite", name="densedet", tests=str(len(comparison.checks)), failures=str(failures)
    )
    for check in comparison.checks:
        row, case = (
            row_of(check),
            ElementTree.SubElement(suite, "testcase", classname="densedet.gate", name=check.metric),
        )
        if not check.passed:
            message = f"{row.metric} went from {row.baseline} to {row.run}; the tolerance is {row.tolerance}"
            ElementTree.SubElement(case, "failure", message=message)
    ElementTree.indent(root)
    return bytes(ElementTree.tostring(root, "utf-8", xml_declaration=True))


def _code(value: object) -> str:
    """A code span that no name can break out of."""
    text = " ".join(str(value).splitlines())
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence} {text} {fence}" if "`" in text else f"`{text}`"
