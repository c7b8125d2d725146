import os
import shutil
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings

from tests.driving import densedet

# Before Ray, pyarrow, timm or torch is imported: none of them may contact an outside address.
for name in [name for name in os.environ if name.startswith(("AWS_", "RAY_", "MLFLOW_", "GITHUB_STEP"))]:
    del os.environ[name]
_CACHE = tempfile.TemporaryDirectory(prefix="densedet-tests-")
os.environ.update(
    XDG_CACHE_HOME=_CACHE.name,
    RAY_USAGE_STATS_ENABLED="0",
    RAY_USAGE_STATS_REPORT_URL="disabled",
    RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",
    RAY_AUTH_MODE="token",
    AWS_EC2_METADATA_DISABLED="true",
    AWS_DEFAULT_REGION="us-east-1",
    AWS_ENDPOINT_URL="http://127.0.0.1:9",
    AWS_ACCESS_KEY_ID="test",
    AWS_SECRET_ACCESS_KEY="test",
    MLFLOW_DISABLE_TELEMETRY="true",
    HF_HUB_OFFLINE="1",
    OMP_NUM_THREADS="1",  # as in an actor, so that results in this process equal an actor's to the bit
)

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")

SHELVES = Path(__file__).parents[2] / "shared" / "data" / "supermarket-shelves"


@pytest.fixture(scope="session")
def scenes(tmp_path_factory):
    """A folder with six generated scenes in images/, their labels.csv, and a set of three shards."""
    from densedet.jobs.demo import write_scenes
    from densedet.storage.location import Location

    folder = tmp_path_factory.mktemp("scenes")
    write_scenes(Location.of(folder / "images"), Location.of(folder / "labels.csv"), 6)
    densedet("pack", folder / "images", "--labels", folder / "labels.csv", "--out", folder / "set", "--shard-size", 2)
    return folder


@pytest.fixture(scope="session")
def six_shards(scenes):
    """The same scenes, one in a shard."""
    out = scenes / "six-shards"
    densedet("pack", scenes / "images", "--labels", scenes / "labels.csv", "--out", out, "--shard-size", 1)
    return out


@pytest.fixture(scope="session")
def clean_run(scenes):
    """The outcome of an undisturbed run on the scenes, which lies in scenes/run."""
    return densedet("eval", scenes / "set", "--out", scenes / "run", "--workers", 0)


@pytest.fixture(scope="session")
def shelves():
    if not SHELVES.is_dir():
        pytest.skip(f"the Supermarket Shelves photos are not at {SHELVES}")
    return SHELVES


@pytest.fixture(scope="module")
def browser():
    api = pytest.importorskip("playwright.sync_api", reason="playwright is not installed")
    if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not installed")
    off = ("gpu", "quic", "background-networking", "component-update", "sync")
    with api.sync_playwright() as playwright:
        flags = ["--no-first-run", *(f"--disable-{each}" for each in off)]
        yield playwright.chromium.launch(executable_path=program, args=flags)
