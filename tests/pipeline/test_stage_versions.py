"""Stored results are reused for as long as a stage's fingerprint is the same, so its results must be too.

After raising a stage's `version`, record the new results: `python -m tests.pipeline.test_stage_versions`.
"""

import json
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

from densedet.auditing import fuse
from densedet.auditing.link import LinkPhotos
from densedet.multiview import pairs
from densedet.recognition.gallery import Gallery
from tests.driving import densedet, write_files
from tests.made_up import GridModel
from tests.pipeline.shop import VISITS, write_catalog, write_plan

pytestmark = pytest.mark.slow

RECORD = Path(__file__).with_name("stage_versions.json")
TOLERANCE = 0.01
"""Another CPU rounds otherwise, and may find a keypoint more."""


def leaves(name, values):
    """The count and the sum of each innermost column. Text and bytes go by their codes."""
    if pa.types.is_struct(values.type):
        return {
            key: own
            for field in values.type
            for key, own in leaves(f"{name}.{field.name}", pc.struct_field(values, field.name)).items()
        }
    if pa.types.is_list(values.type):
        return leaves(name, pc.list_flatten(values))
    values = values.drop_null()
    if values.type in (pa.string(), pa.binary()):
        return {
            name: [len(values), float(np.frombuffer(b"".join(values.cast(pa.binary()).to_pylist()), np.uint8).sum())]
        }
    return {name: [len(values), float(f"{np.abs(values.to_numpy().astype(float)).sum():.6g}")]}


def results(folder):
    """By stage, its fingerprint and a digest of what it stored."""
    options = "--catalog", write_catalog(folder / "catalog"), "--planogram", write_plan(folder / "plan.csv", [6])
    with (
        mock.patch("densedet.jobs.audit.open_model", return_value=GridModel()),
        mock.patch("densedet.pipeline.visits.cores", return_value=1),
        mock.patch.object(Gallery, "fingerprint", return_value="packs"),  # its last bits depend on the CPU
    ):
        densedet(
            "audit",
            write_files(folder / "photos", VISITS),
            "--out",
            folder / "out",
            "--pattern",
            "{store}/{date}/*",
            *options,
            "--device",
            "cpu",
        )
    found = {}
    for stage, record in json.loads((folder / "out/attempt.json").read_text())["stages"].items():
        table = pq.read_table(next(folder.glob(f"out/store/{stage}-*"))).drop_columns(["key", "error"])
        digest = {key: own for name in table.column_names for key, own in leaves(name, table[name]).items() if own[0]}
        found[stage] = {"fingerprint": record["fingerprint"], **digest}
    return found


def silently_changed(found):
    recorded = json.loads(RECORD.read_text())

    def agrees(own, known):
        digest = own.keys() - {"fingerprint"}
        return own.keys() == known.keys() and all(own[k] == pytest.approx(known[k], rel=TOLERANCE) for k in digest)

    same = (stage for stage in found if found[stage]["fingerprint"] == recorded.get(stage, {}).get("fingerprint"))
    return [stage for stage in same if not agrees(found[stage], recorded[stage])]


def test_no_stage_gives_other_results_under_the_same_version(tmp_path):
    found = results(tmp_path)
    assert not silently_changed(found), "Raise the first of these stages' `version`."
    fingerprints = [
        {stage: each[stage]["fingerprint"] for stage in each} for each in (found, json.loads(RECORD.read_text()))
    ]
    assert fingerprints[0] == fingerprints[1], __doc__


def test_a_change_of_code_is_noticed(tmp_path, monkeypatch):
    usual = fuse.fuse
    monkeypatch.setattr(fuse, "fuse", lambda date, photos, *_: usual(date, photos, []))
    assert silently_changed(results(tmp_path))[0] == "fuse"


def test_a_changed_threshold_changes_the_fingerprints_from_its_stage_on(tmp_path, monkeypatch):
    monkeypatch.setattr(LinkPhotos, "thresholds", (LinkPhotos.thresholds[0], pairs.PAIRS._replace(links=5)))
    recorded = json.loads(RECORD.read_text())
    changed = {
        stage for stage, own in results(tmp_path).items() if own["fingerprint"] != recorded[stage]["fingerprint"]
    }
    assert changed == {"link", "ignore", "fuse", "compare", "stock", "plan", "missing", "available"}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        lines = (f"{json.dumps(stage)}: {json.dumps(own)}" for stage, own in results(Path(scratch)).items())
        RECORD.write_text("{\n" + ",\n".join(lines) + "\n}\n")
