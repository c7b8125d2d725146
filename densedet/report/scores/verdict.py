"""A comparison as rows of text, as Markdown and as JUnit."""

import re
from typing import NamedTuple
from xml.etree import ElementTree

from densedet.errors import some_of
from densedet.evaluation.gate import Check, Comparison
from densedet.evaluation.names import NAMES
from densedet.evaluation.regressions import Change

HEADINGS = ("Metric", "Baseline", "Run", "Change", "95% interval", "Tolerance", "Verdict")
_LISTED = 20
_UNFIT_FOR_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


class Row(NamedTuple):
    metric: str
    baseline: str
    run: str
    change: str
    interval: str
    tolerance: str
    verdict: str


class Table(NamedTuple):
    title: str
    headings: tuple[str, ...]
    rows: list[tuple[str, ...]]
    names: int
    """How many columns, from the first, hold the user's text."""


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
    if failed:
        return f"Regression in {', '.join(failed)}"
    parts = {"classes": comparison.worse_classes, "slices": comparison.worse_slices}
    worse = " and ".join(name for name, own in parts.items() if own)
    return f"Passed as a whole, but some {worse} got worse" if worse else "Passed: no worse than the baseline"


def culprits(comparison: Comparison) -> str:
    """The photos, classes and slices that got worse, as sentences with a space before each."""
    parts = {
        "Photos that lost their results": comparison.lost,
        "Worse classes": [each.name for each in comparison.worse_classes],
        "Worse slices": [f"{each.kind}: {each.value}" for each in comparison.worse_slices],
    }
    return "".join(f" {title}: {some_of(names)}." for title, names in parts.items() if names)


def thresholds(comparison: Comparison) -> str:
    before, after = comparison.count_thresholds
    return (
        ""
        if before == after
        else f"Each counts at its own threshold: the baseline at {before:g}, the run at {after:g}."
    )


def worse_tables(comparison: Comparison, most: int) -> list[Table]:
    """Those that have rows, each cut to `most`."""

    def both(change: Change | None, style: str) -> str:
        return f"{change.baseline:{style}} to {change.run:{style}}" if change else "n/a"

    classes = [
        (c.name, both(c.ap, ".3f"), both(c.mae, ".2f"), both(c.mistakes, ",.0f")) for c in comparison.worse_classes
    ]
    pairs = [(p.labelled, p.predicted, both(p.boxes, ",.0f")) for p in comparison.worse_confusions]
    slices = [
        (s.kind, s.value, f"{s.photos:,}", both(s.recall, ".3f"), both(s.mae, ".1f"), both(s.mistakes, ",.0f"))
        for s in comparison.worse_slices
    ]
    tables = [
        Table("Classes that got worse", ("Class", "AP", "MAE", "Mistakes"), [*classes], 1),
        Table("Confusions that grew", ("Labelled as", "Taken for", "Boxes"), [*pairs], 2),
        Table("Slices that got worse", ("Slice", "Value", "Photos", "AR", "MAE", "Mistakes"), [*slices], 2),
    ]
    cut = [table._replace(title=f"{table.title} (the worst {most})", rows=table.rows[:most]) for table in tables]
    return [short if len(table.rows) > most else table for table, short in zip(tables, cut, strict=True) if table.rows]


def markdown_table(table: Table) -> list[str]:
    """Its lines."""
    _, headings, rows, names = table
    cells = [[*(code(name).replace("|", r"\|") for name in row[:names]), *row[names:]] for row in rows]
    rule = ["---"] * names + ["---:"] * (len(headings) - names)
    return [f"| {' | '.join(row)} |" for row in (headings, rule, *cells)]


def as_markdown(comparison: Comparison) -> str:
    table = [HEADINGS, ("---", *["---:"] * 5, "---"), *map(row_of, comparison.checks)]
    lines = [f"## {headline(comparison)}", "", f"{code(comparison.run)} against {code(comparison.baseline)}", ""]
    lines += [f"| {' | '.join(row)} |" for row in table]
    lines += ["", note] if (note := thresholds(comparison)) else []
    lines += ["", f"Speed is not checked: {code(comparison.untimed)}"] if comparison.untimed else []
    for worse in worse_tables(comparison, _LISTED):
        lines += ["", f"### {worse.title}", "", *markdown_table(worse)]
    worsened = [
        f"{code(photo.image)}: {photo.mistakes_before} to {photo.mistakes} mistakes" for photo in comparison.worsened
    ]
    sections = {
        "What changed": [code(change) for change in comparison.changes],
        f"Photos that lost their results ({len(comparison.lost):,})": [
            code(photo) for photo in comparison.lost[:_LISTED]
        ],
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
            message = f"{row.metric} went from {row.baseline} to {row.run}; the tolerance is {row.tolerance}."
            message += _UNFIT_FOR_XML.sub(" ", culprits(comparison))
            ElementTree.SubElement(case, "failure", message=message)
    ElementTree.indent(root)
    return bytes(ElementTree.tostring(root, "utf-8", xml_declaration=True))


def code(value: object) -> str:
    """A code span that no name can break out of."""
    text = " ".join(str(value).splitlines())
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence} {text} {fence}" if "`" in text else f"`{text}`"
