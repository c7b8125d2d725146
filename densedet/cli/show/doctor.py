"""What `doctor` found."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from densedet.jobs.doctor import Diagnosis


def _diagnosis(diagnosis: Diagnosis) -> None:
    width = max(len(check.name) for check in diagnosis.checks)
    for check in diagnosis.checks:
        print(f"{'ok' if check.ok else 'FAILED':<6}  {check.name:<{width}}  {check.detail}")
    if diagnosis.ok:
        print(f"\nFit to run, at about {diagnosis.photos_per_second:,.1f} photos a second.")


SHOW: dict[str, Callable[[Any], None]] = {"doctor": _diagnosis}
