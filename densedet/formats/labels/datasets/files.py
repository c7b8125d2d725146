"""Which files make up a data set, and what their paths say: the split, and the values of Hive's partitions."""

import re
from collections.abc import Sequence
from urllib.parse import unquote

from densedet.errors import InputError
from densedet.formats.labels.readers.splits import splits_named_by
from densedet.storage.folders import Listing
from densedet.storage.location import File, Location

PARQUET, JSONL, TARS = (".parquet", ".parq"), (".jsonl", ".ndjson"), (".tar", ".tar.gz", ".tgz")
SUFFIXES = (*PARQUET, *JSONL, *TARS)
_INDEXES = ("metadata.jsonl", "metadata.parquet")
_MOST_ILLUSTRATIONS = 20
_FIRST_TARS = re.compile(r"(?<!\d)00\d+\.t[\w.]+$")
_TABLE_LOG = re.compile(r"(^|/)(_delta_log/|metadata/[^/]+\.metadata\.json$)")
_HUB_SHARD = re.compile(r"([^/]+?)-\d{5}-of-\d{5}")


def is_dataset_file(path: str) -> bool:
    return path.lower().endswith(SUFFIXES)


def indexes_among(listing: Listing) -> list[File]:
    """The tables by which Hugging Face describes a folder of photos."""
    return [file for file in listing.others if file.path.rpartition("/")[2].lower() in _INDEXES]


def tables_among(folder: Location, listing: Listing) -> list[File]:
    """The files that a folder's photos are in, if they are not the loose ones. A data set's page may have pictures."""
    if not listing.photos and any(_TABLE_LOG.search(file.path) for file in listing.others):
        raise InputError(
            f"{folder} is a table of Delta or Iceberg, whose files hold deleted rows too. Write it as plain Parquet."
        )
    files = [file for file in listing.others if file.path.lower().endswith((*PARQUET, *TARS))]
    files = [file for file in files if "_temporary" not in file.path.split("/")]  # Spark's unfinished work
    if not listing.photos:
        return files or [file for file in listing.others if file.path.lower().endswith(JSONL)]
    has_tar_shards = any(_FIRST_TARS.search(file.path) for file in files)  # and not only an archive of old photos
    shards = [file for file in files if has_tar_shards or file.path.lower().endswith(PARQUET)]
    is_few = len(listing.photos) <= _MOST_ILLUSTRATIONS
    return shards if is_few and sum(f.size for f in shards) > 10 * sum(f.size for f in listing.photos) else []


def splits_of(paths: Sequence[str], asked: str | None) -> list[str]:
    """Each file's split. There are none unless every file names one."""

    def split_of(path: str) -> str:
        if shard := _HUB_SHARD.match(path.rpartition("/")[2]):
            return shard[1]
        return partitions(path).get("split") or min(splits_named_by(path.split("/"), asked or "train"), default="")

    splits = list(map(split_of, paths))
    return splits if all(splits) else []


def partitions(path: str) -> dict[str, str]:
    """The values in folders such as `store=12/date=2026-01-05`."""
    pairs = (map(unquote, folder.split("=", 1)) for folder in path.split("/")[:-1] if "=" in folder)
    return {key: value for key, value in pairs if value != "__HIVE_DEFAULT_PARTITION__"}
