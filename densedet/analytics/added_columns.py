"""The columns that frame stages report, and the user's own. They stay out of SQL, which ignores letter case."""

from collections import Counter
from collections.abc import Container, Sequence

import pyarrow as pa

from densedet.pipeline.run import Run
from densedet.pipeline.stage import FrameStage, Stage
from densedet.retail.visits.roster import Roster, StoreVisit

Columns = dict[str, pa.Array]


def added_columns(run: Run, stages: Sequence[Stage], roster: Roster, taken: Container[str]) -> tuple[Columns, Columns]:
    """Those with a row for each file, and for each visit. A heading that is `taken` gets a prefix."""
    files, of_files, of_visits = roster.files, Columns(), Columns()
    for stage in (stage for stage in stages if isinstance(stage, FrameStage) and stage.reported):
        counted = [file.content if file.status == "ok" else None for file in files]
        table = run.stored(stage.name, stage.columns).select(counted).read(list(stage.reported))
        of_files |= {name: table[name] for name in stage.reported}
    agreed, reported = [_agreed(visit) for own in roster.stores for visit in own], set(of_files)
    for title in dict.fromkeys(title for file in files for title, _ in file.place.others):
        name = f"metadata_{title}" if title in taken or title in reported else title
        of_files[name] = pa.array([dict(file.place.others).get(title) for file in files], pa.string())
        of_visits[name] = pa.array([own.get(title) for own in agreed], pa.string())
    return of_files, of_visits


def _agreed(visit: StoreVisit) -> dict[str, str]:
    """The metadata on which its photos agree."""
    facts = {fact for file in visit.files for fact in file.place.others}
    values = Counter(title for title, _ in facts)
    return {title: value for title, value in facts if values[title] == 1}
