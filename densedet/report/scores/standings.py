"""A ranking of runs as rows of text, as Markdown and as a page."""

from densedet.evaluation.names import NAMES
from densedet.evaluation.standings import Placed, Standings
from densedet.report.scores.verdict import Table, markdown_table
from densedet.report.templating import page_of

NOTE = "In brackets is the difference from the best run, with its 95% interval from a paired bootstrap over photos."


def headline(standings: Standings) -> str:
    return f"{len(standings.ranking)} runs on {standings.photos:,} photos, by {NAMES[standings.by].title}"


def table_of(standings: Standings) -> Table:
    leader = standings.ranking[0]

    def figure(placed: Placed, key: str) -> str:
        name, own = NAMES[key], placed.metrics[key]
        difference, low, high = (format(each, f"+{name.style}") for each in (own.difference, *own.interval))
        return name.show(own.value) + f" ({difference}: {low} to {high})" * (placed is not leader)

    def row(placed: Placed) -> tuple[str, ...]:
        model = ", ".join(map(str, filter(None, [placed.setup.model, (placed.setup.merger or {}).get("name")])))
        standing = "best" if placed.rank == 1 else "behind" if placed.is_behind else "within chance"
        figures = (figure(placed, key) for key in leader.metrics)
        return str(placed.run), model, f"{placed.rank}, {standing}", *figures, f"{placed.failed_photos:,}"

    headings = ("Run", "Model", "Rank", *(NAMES[key].title for key in leader.metrics), "Failed photos")
    return Table(headline(standings), headings, list(map(row, standings.ranking)), 2)


def as_markdown(standings: Standings) -> str:
    return "\n".join([f"## {headline(standings)}", "", *markdown_table(table_of(standings)), "", NOTE, ""])


def as_page(standings: Standings) -> bytes:
    return page_of("standings.html", table=table_of(standings), note=NOTE, attempt=None)
