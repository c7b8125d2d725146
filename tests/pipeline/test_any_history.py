"""However a folder and its commands have gone, an audit's tables equal those of a fresh one, ids aside."""

import itertools
import json
import os
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path
from unittest import mock

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, precondition, rule

from densedet.errors import UnavailableError
from densedet.jobs.audit import audit
from densedet.options.audits import AuditJob
from densedet.storage.folders import content_key, read_file
from densedet.storage.location import Location
from tests.driving import write_files
from tests.made_up import GridModel
from tests.pipeline.grids import grid
from tests.pipeline.shop import VISITS, write_catalog, write_plan

NAMES = st.sampled_from([f"{store}/2026-03-0{day}/{name}.bmp" for store in "NS" for day in (1, 8) for name in "ab"])
CONTENTS = st.sampled_from([*VISITS.values(), *map(grid, range(3)), grid(4, (88, 60)), grid(0)[:999], b""])
IDS = ("facing", "gap", "before_gap")
PICKS = st.integers(0, 99)


class Killed(BaseException):
    pass


class History(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.root = Path(tempfile.mkdtemp())
        self.photos, self.out = self.root / "photos", self.root / "audit"
        self.threshold, self.overlays = 0.2, False
        self.products = {}
        self.stored = set()
        """The contents that the network must not see again."""
        self.excused = set()
        """The content keys in parts that have been damaged. That may show only once their rows are read."""

    @initialize(files=st.dictionaries(NAMES, CONTENTS, max_size=4), named=st.booleans())
    def start(self, files, named):
        write_files(self.photos, VISITS | files)
        self.change_products(36 * named, [])

    @rule(pictured=st.sampled_from([0, 30, 36]), swapped=st.sampled_from([None, [], [6]]))
    def change_products(self, pictured, swapped):
        self.products = (
            {"catalog": write_catalog(self.root / f"catalog {pictured}", range(pictured))} if pictured else {}
        )
        if pictured and swapped is not None:
            self.products["planogram"] = write_plan(self.root / "plan.csv", swapped)

    @rule(name=NAMES, data=CONTENTS)
    def add(self, name, data):
        write_files(self.photos, {name: data})

    @rule(pick=PICKS, data=CONTENTS)
    def replace_and_restore_the_date(self, pick, data):
        file = self.picked(pick)
        before = file.stat()
        file.write_bytes(data)
        os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))

    @rule(pick=PICKS, name=NAMES)
    def rename(self, pick, name):
        (self.photos / name).parent.mkdir(parents=True, exist_ok=True)
        self.picked(pick).replace(self.photos / name)

    @precondition(lambda self: len(self.files()) > 1)
    @rule(pick=PICKS)
    def remove(self, pick):
        self.picked(pick).unlink()

    @rule(threshold=st.sampled_from([0.2, 0.6]), overlays=st.booleans())
    def change_settings(self, threshold, overlays):
        self.threshold, self.overlays = threshold, overlays

    @precondition(lambda self: list(self.out.glob("store/*/*.parquet")))
    @rule(pick=PICKS, cut=st.booleans())
    def damage_a_part(self, pick, cut):
        parts = sorted(self.out.glob("store/*/*.parquet"))
        data = (part := parts[pick % len(parts)]).read_bytes()
        with suppress(OSError, pa.ArrowException):  # it is damaged already
            self.excused.update(pq.read_table(part, columns=["key"])["key"].to_pylist())
        part.write_bytes(data[:-9] if cut else data[: len(data) // 3] + b"\xff" * 8 + data[len(data) // 3 + 8 :])

    @rule(writes=st.integers(0, 60), kill=st.booleans())
    def stop_midway(self, writes, kill):
        """After an interrupt the command may still tidy up. After a kill nothing more reaches the disk."""
        calls = itertools.count()

        def stopping(method):
            def guarded(*arguments, **options):
                if (call := next(calls)) == writes or (kill and call > writes):
                    raise Killed if kill else KeyboardInterrupt
                return method(*arguments, **options)

            return guarded

        methods = {name: stopping(getattr(Location, name)) for name in ("writing", "remove")}
        with mock.patch.multiple(Location, **methods), suppress(Killed, KeyboardInterrupt):
            self.audited(self.out)

    @rule(pick=PICKS)
    def run_while_a_file_is_away(self, pick):
        def read(path):
            if path.uri == str(self.picked(pick)):
                raise UnavailableError("the file is gone")
            return read_file(path)

        with mock.patch("densedet.storage.containers.read_file", read):
            self.audited(self.out)
        self.stored.discard(self.picked(pick).read_bytes())  # under a new stamp, it is not known to own any result

    @rule()
    def run_and_compare(self):
        outcome, seen = self.audited(self.out)
        judged = [data for data in seen if content_key(data) not in self.excused]
        assert len(judged) == len(set(judged))
        assert self.stored.isdisjoint(judged)
        self.excused -= set(map(content_key, seen))
        self.stored.update(file.read_bytes() for file in self.files())

        shutil.rmtree(self.root / "fresh", ignore_errors=True)
        fresh, _ = self.audited(self.root / "fresh")
        varying = {"seconds": True, "worker_seconds": True, "report": True, "images": {"reused"}}
        assert outcome.model_dump(exclude=varying) == fresh.model_dump(exclude=varying)
        assert self.outputs(self.out) == self.outputs(self.root / "fresh")

    def teardown(self):
        if self.files():
            self.run_and_compare()
        shutil.rmtree(self.root)

    def files(self):
        return sorted(self.photos.rglob("*.bmp"))

    def picked(self, pick):
        return self.files()[pick % len(self.files())]

    def outputs(self, out):
        files = list(out.glob("overlays/**/*.jpg") if self.overlays else ())
        found, numbers = {file.relative_to(out): file.read_bytes() for file in files}, {None: None}
        for file in sorted(out.glob("*.parquet")):
            columns = pq.read_table(file).to_pydict()
            for name in (name for name in IDS if name in columns):  # they depend on which photo came first
                keys = [each and (store, each) for store, each in zip(columns["store"], columns[name], strict=True)]
                columns[name] = [numbers.setdefault(key, len(numbers)) for key in keys]
            text = file.with_suffix(".csv").read_bytes()
            found[file.name] = columns, text if columns.keys().isdisjoint(IDS) else text.count(b"\n")
        assert len(found) >= 9
        return found

    def audited(self, out):
        self.stored &= {file.read_bytes() for file in self.files()}  # the others' results are pruned
        model, options = GridModel(), {"count_threshold": self.threshold, "overlays": self.overlays}
        with mock.patch("densedet.jobs.audit.open_model", return_value=model):
            return audit(
                AuditJob(images=self.photos, out=out, pattern="{store}/{date}/*", **options | self.products)
            ), model.seen


TestHistory = pytest.mark.slow(History.TestCase)
# Threads order the writes, so a failure need not repeat, and shrinking it would take minutes.
TestHistory.settings = settings(max_examples=12, stateful_step_count=12, phases=[Phase.generate])


@pytest.mark.slow
def test_every_kind_of_stored_result_is_made_again_after_damage():
    (history := History()).start({}, named=True)
    history.audited(history.out)
    whole, stages = history.outputs(history.out), json.loads((history.out / "attempt.json").read_text())["stages"]
    kinds = {part.parent.name.partition("-")[0]: part.parent for part in history.out.glob("store/*/*.parquet")}
    assert kinds.keys() == {*stages, "files", "arrivals"}
    for folder in kinds.values():
        for part in folder.iterdir():
            part.write_bytes(part.read_bytes()[:60] + bytes(40) + part.read_bytes()[100:])
        history.audited(history.out)
        assert history.outputs(history.out) == whole
    shutil.rmtree(history.root)
