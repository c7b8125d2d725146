"""What the commands return when they are called from Python."""

from html import escape
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from PIL import Image

from densedet.api.inputs import as_input_errors
from densedet.errors import InputError, some_of
from densedet.options.base import Outcome
from densedet.storage.location import Location

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa


class Result:
    """A command's outcome. The keys of its `--json` are attributes, and `print` shows what the command prints.

    A notebook shows its report, if it has one.
    """

    def __init__(self, job: str, outcome: Outcome) -> None:
        self._job, self._outcome = job, outcome

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name not in type(self._outcome).model_fields:
            raise AttributeError(f"this result has no '{name}'")
        return getattr(self._outcome, name)

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *type(self._outcome).model_fields]

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        return self._outcome.model_dump(mode="json")

    def __repr__(self) -> str:
        from densedet.cli.show import as_text

        return as_text(self._job, self._outcome).strip()

    def _repr_html_(self) -> str | None:
        """In a frame of its own, so that the page's styles and scripts and the notebook's leave each other alone."""
        if not (report := getattr(self._outcome, "report", None)):
            return None
        page = escape(report.read_bytes().decode())
        return f'<iframe sandbox="allow-scripts" style="width:100%;height:720px;border:0" srcdoc="{page}"></iframe>'


class RunResult(Result):
    """The outcome of `evaluate`, `score` or `audit`, with its tables."""

    def __init__(self, job: str, outcome: Outcome, folder: Location, scratch: TemporaryDirectory[str] | None) -> None:
        super().__init__(job, outcome)
        self.folder, self._scratch = folder, scratch

    @property
    def tables(self) -> list[str]:
        """The names that `to_arrow` takes."""
        return sorted(name.removesuffix(".parquet") for name in self.folder.names() if name.endswith(".parquet"))

    def to_arrow(self, table: str = "photos") -> "pa.Table":
        """One of the `tables`."""
        import pyarrow.parquet as pq

        if table not in self.tables:
            raise InputError(f"There is no table '{table}'. There are {some_of(self.tables, 20) or 'none'}.")
        with as_input_errors(), (self.folder / f"{table}.parquet").open() as file:
            return pq.read_table(file)

    def to_pandas(self, table: str = "photos") -> "pd.DataFrame":
        """As `to_arrow`. It needs pandas."""
        return self.to_arrow(table).to_pandas(date_as_object=False)

    def plot(self, image: str | int = 0, *, long_side: int = 1600) -> Image.Image:
        """A photo, by its name or place in `photos`, with what counts in it.

        An audit's has its facings and, in pink, its gaps. An evaluation's has its hits in blue, its missed labels in
        yellow and its false boxes in pink.
        """
        from densedet.pipeline.run import Run
        from densedet.report.one_photo import draw_audited, draw_scored, find_photo

        with as_input_errors():
            run = Run.open(self.folder)
            return (draw_audited if run.spec.kind == "audit" else draw_scored)(run, find_photo(run, image), long_side)
