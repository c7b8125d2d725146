"""What an audit found."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from densedet.cli.show.layout import print_lines, print_list, reused, skipped
from densedet.errors import some_of

if TYPE_CHECKING:
    from densedet.analytics.summary import Audited, Products
    from densedet.jobs.review import Reviewed


def _audited(audit: Audited) -> None:
    files = audit.images
    print_lines(
        {
            "Files": f"{files.expected:,}: {files.ok:,} ok, {files.duplicate:,} duplicate, {files.failed:,} failed",
            "Reused": reused(files.reused),
            "Skipped": skipped(audit.skipped),
            "Facings": files.ok and f"{audit.facings:,} with a score of at least {audit.count_threshold:g}, each once",
            "Gaps": audit.assessed and f"{audit.gaps:,} likely, in {audit.assessed:,} of {files.ok:,} photos assessed",
            "Changes": ", ".join(
                f"{count:,} {name.replace('_', ' ')}" for name, count in (audit.changes or {}).items()
            ),
            "Doubtful": audit.doubtful_links and f"{audit.doubtful_links:,} photos may overlap, but are counted apart",
            **(_products(audit.products) if audit.products else {}),
            "Decided": _corrections(audit.corrections or {}),
            "Emptiest": some_of(audit.emptiest_stores),
            "Retake": audit.to_retake and f"{audit.to_retake:,} of the files",
            "Unranked": audit.unassessed_stores and f"{some_of(audit.unassessed_stores)}: too few photos were assessed",
            "Report": f"{audit.report}, with audit.xlsx and the tables beside it",
        }
    )
    print_list("Failed", audit.failures)


def _corrections(counts: dict[str, int]) -> str:
    words = {
        "applied": "corrections applied",
        "overruled": "overruled",
        "unfit": "that fit nothing now: see decisions.csv",
    }
    return ", ".join(f"{count:,} {words[status]}" for status, count in counts.items() if count)


def _products(products: Products) -> dict[str, object]:
    lines: dict[str, object] = {
        "Named": f"{products.named:,} facings, and {products.unknown:,} unknown",
        "Leading": ", ".join(f"{name} {share:.1%}" for name, share in products.leading.items()),
        "Missing": ", ".join(f"{name} ({facings:,})" for name, facings in products.most_missing.items()),
        "In stock": products.availability is not None and f"{products.availability:.1%} of the stores' products",
        "Out": ", ".join(f"{name} (in {stores:,})" for name, stores in products.most_out.items()),
    }
    if plan := products.compliance:
        counts = ", ".join(f"{count:,} {name.replace('_', ' ')}" for name, count in plan if name != "score" and count)
        score = "nothing could be judged" if plan.score is None else f"{plan.score:.1%} compliant"
        lines["Plan"] = f"{score} ({counts})"
    return lines


def _reviewed(review: Reviewed) -> None:
    print_lines(
        {
            "Decided": f"{review.decisions:,} in all, kept in {review.corrections}",
            "Products": review.catalog and f"{review.products:,} named, with pictures in {review.catalog}",
            "Audit": "up to date" if review.is_current else "not up to date: run its command again",
        }
    )


SHOW: dict[str, Callable[[Any], None]] = {"audit": _audited, "review": _reviewed}
