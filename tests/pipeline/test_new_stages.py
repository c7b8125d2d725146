"""A stage of any scope is one class, and one line anywhere in `audit_stages`."""

import csv
from itertools import combinations
from typing import ClassVar

import numpy as np
import pyarrow as pa
import pytest

from densedet.boxes import Size
from densedet.jobs import audit as audit_job
from densedet.pipeline.stage import FrameStage, PairStage, VisitStage
from tests.driving import densedet, write_files
from tests.pipeline.grids import grid

pytestmark = [pytest.mark.slow, pytest.mark.parametrize("position", [0, 1, 99])]


class Brightness(FrameStage):
    name = "brightness"
    columns: ClassVar = {"brightness": pa.float64()}
    reported = ("brightness",)

    scale: float = 1

    def run(self, frame):
        return {"brightness": self.scale * np.mean(frame.pixels.at(Size(32, 32)))}


class Contrast(PairStage):
    name = "contrast"
    columns: ClassVar = {"contrast": pa.float64()}
    calls: ClassVar = []

    brightness: Brightness

    def run(self, first, second):
        self.calls.append(second.content)
        return {"contrast": abs(first.row(self.brightness)["brightness"] - second.row(self.brightness)["brightness"])}


class Lighting(VisitStage):
    name = "lighting"
    tables: ClassVar = {"lighting": pa.schema({"unevenness": pa.float64(), "visits": pa.int64()})}
    reported = ("lighting",)
    chained = True

    contrast: Contrast

    def run(self, visit):
        contrasts = [visit.pair(self.contrast, *two)["contrast"] for two in combinations(visit.contents, 2)]
        before = visit.before.results(self)["lighting"]["visits"][0].as_py() if visit.before else 0
        return {"lighting": [{"unevenness": max(contrasts), "visits": before + 1}]}


@pytest.fixture
def audit(model, tmp_path, monkeypatch, position):
    photos = write_files(tmp_path / "photos", {f"a/2026-03-0{1 + n // 2}/{n}.bmp": grid(n) for n in range(4)})
    usual = audit_job.audit_stages

    def audited(stage=None):
        def stages(*arguments):
            (listed := usual(*arguments)).insert(position, stage)
            return listed

        monkeypatch.setattr(audit_job, "audit_stages", stages)
        return densedet("audit", photos, "--out", tmp_path / "out", "--pattern", "{store}/{date}/*")

    return audited


def column(tmp_path, table, name):
    return [float(row[name]) for row in csv.DictReader((tmp_path / f"out/{table}.csv").read_text().splitlines())]


def test_a_frame_stage_reads_pixels_without_the_network(audit, model, tmp_path):
    audit()
    result = audit(Brightness())
    assert (result["worker_seconds"].keys(), result["images"]["reused"], len(model.seen)) == ({"brightness"}, 4, 4)
    first = column(tmp_path, "photos", "brightness")
    assert all(150 < value < 250 for value in first)
    assert audit(Brightness())["worker_seconds"] == {}
    audit(Brightness(scale=2))
    assert column(tmp_path, "photos", "brightness") == pytest.approx([2 * value for value in first])


def test_a_visit_stage_writes_its_table_and_a_pair_stage_runs_once_on_each_pair(audit, tmp_path):
    Contrast.calls.clear()
    lighting = Lighting(contrast=Contrast(brightness=Brightness()))
    audit(lighting)
    a, b, c, d = column(tmp_path, "photos", "brightness")
    assert column(tmp_path, "lighting", "unevenness") == pytest.approx([abs(a - b), abs(c - d)])
    assert (column(tmp_path, "lighting", "visits"), len(Contrast.calls)) == ([1, 2], 2)

    write_files(tmp_path / "photos", {"a/2026-03-02/9.bmp": grid(9)})
    audit(lighting)
    assert (column(tmp_path, "lighting", "visits"), len(Contrast.calls)) == ([1, 2], 4)
