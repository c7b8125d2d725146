"""What the report and the workbook add to a first audit, as shares of its CPU time.

python -m benchmarks.report_cost FOLDER [PHOTOS]...

Each audit is of the folder's first photos, in visits of 40, and runs in a process of its own.
"""

import importlib
import json
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest import mock

from benchmarks.measuring import measure


def timed_audit(folder: Path) -> dict[str, float]:
    """CPU seconds by part. The page's include those of importing Jinja and XlsxWriter."""
    seconds: Counter[str] = Counter()

    def timed(part: str, function: Callable[..., Any], clock: Callable[[], float]) -> Callable[..., Any]:
        def call(*arguments: Any) -> Any:
            started, result = clock(), function(*arguments)
            seconds[part] += clock() - started
            return result

        return call

    from densedet.audit import observe
    from densedet.options.audits import AuditJob

    for library in ("jinja2", "xlsxwriter"):
        timed("report", importlib.import_module, time.process_time)(library)
    from densedet.jobs import audit
    from densedet.report.audit import page as report

    with (
        mock.patch.object(observe, "encode_preview", timed("previews", observe.encode_preview, time.thread_time)),
        mock.patch.object(audit, "write_report", timed("report", audit.write_report, time.process_time)),
        mock.patch.object(report, "write_workbook", timed("workbook", report.write_workbook, time.thread_time)),
    ):
        audit.audit(AuditJob(images=folder / "photos", out=folder / "audit", pattern="{store}/*"))
    seconds["page"] = seconds.pop("report") - seconds["workbook"]
    return seconds


def main(source: Path, counts: list[int]) -> None:
    for count in counts:
        with tempfile.TemporaryDirectory() as name:
            for number, photo in enumerate(sorted(source.resolve().iterdir())[:count]):
                (link := Path(name, f"photos/store {number // 40}", photo.name)).parent.mkdir(
                    parents=True, exist_ok=True
                )
                link.symlink_to(photo)
            parts, seconds, _ = measure(timed_audit, Path(name))
            sizes = {
                file: round(Path(name, "audit", file).stat().st_size / 1e6, 1) for file in ("report.html", "audit.xlsx")
            }
        shares = {part: round(own / seconds, 3) for part, own in parts.items()}
        print(json.dumps({"photos": count, "cpu_seconds": seconds, "shares": shares, "mb": sizes}))


if __name__ == "__main__":
    main(Path(sys.argv[1]), [int(count) for count in sys.argv[2:]] or [1, 40, 200])
