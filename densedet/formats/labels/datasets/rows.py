"""The rows of one file of a data set, without the photos' bytes: from Parquet, JSON lines or a WebDataset's tar."""

import io
import json
import posixpath
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from densedet.errors import InputError, some_of
from densedet.formats.columns import heading
from densedet.formats.labels.datasets import headings
from densedet.formats.labels.datasets.leaves import class_names
from densedet.formats.text import read_text
from densedet.storage.containers import Address, parquet
from densedet.storage.containers.damage import reading
from densedet.storage.containers.footer import column_chunks
from densedet.storage.containers.tars import Member
from densedet.storage.folders import is_photo, is_visible
from densedet.storage.location import Location

_LEAST_PHOTO_BYTES, _MOST_TEXT_BYTES = 200, 4096
"""For a row, on average. A binary column with less holds hashes, and a text with more is no fact about a photo."""
_SIDECARS = (".json", ".npy", ".cls")


@dataclass(frozen=True)
class Rows:
    table: pa.Table
    addresses: list[Address] | None = None
    """None where the rows only name their photos."""
    group_starts: Sequence[int] = ()
    """The first row of each row group."""
    class_names: Mapping[tuple[str, ...], list[str]] = field(default_factory=dict)
    skipped: Sequence[str] = ()
    """A tar's further pictures of a photo, such as its mask."""
    unread: Sequence[str] = ()
    """The columns that `table` leaves out, apart from binary ones."""


def parquet_rows(file: Location, image_column: str | None) -> Rows:
    with reading(file), file.open() as source:
        opened = parquet.opened(source)
        metadata, wanted, binary = opened.metadata, [], []
        groups = column_chunks(source)
        for number, leaf in enumerate(opened.schema):
            chunks = [group[number] for group in groups]
            size = sum(chunk.size for chunk in chunks) / max(metadata.num_rows, 1)
            if leaf.physical_type.endswith("BYTE_ARRAY") and leaf.logical_type.type == "NONE":
                if not leaf.max_repetition_level and not all(chunk.is_null for chunk in chunks):
                    binary.append((leaf.path, size))
            elif leaf.max_repetition_level:
                wanted += [leaf.path] * any(heading(part) in headings.OF_OBJECTS for part in leaf.path.split("."))
            elif heading(leaf.path) in headings.AS_JSON or size * metadata.num_rows <= _MOST_TEXT_BYTES * (
                metadata.num_rows + len(groups)
            ):
                wanted.append(leaf.path)
        table = opened.read(wanted, use_threads=False).replace_schema_metadata()
        table.validate(full=True)
        if wanted and len(table) != metadata.num_rows:
            raise ValueError("it has other rows than its footer says")
        described = json.loads((metadata.metadata or {}).get(b"huggingface", "{}"))
    table = _parsed(table, file)
    tops = {path.partition(".")[0] for path in (*wanted, *(path for path, _ in binary))}
    unread = [name for name in opened.schema_arrow.names if name not in tops]
    names = class_names(described.get("info", {}).get("features"))
    if not (column := _bytes_column(file, binary, wanted, image_column)):
        return Rows(table, class_names=names, unread=unread)
    addresses = [Address(file, "parquet", row, column) for row in range(metadata.num_rows)]
    return Rows(table, addresses, parquet.first_rows(metadata), names, unread=unread)


def _parsed(table: pa.Table, file: Location) -> pa.Table:
    """With what its columns of JSON hold, in place of their text."""
    for place, name in enumerate(table.column_names):
        first = next(iter(table[name].drop_null()[:1].to_pylist()), None) if heading(name) in headings.AS_JSON else None
        if isinstance(first, str) and first.lstrip().startswith(("[", "{")):
            cells = enumerate(table[name].to_pylist(), 1)
            records = [{name: _json(cell or "null", f"{file}, row {row}: {name}")} for row, cell in cells]
            table = table.set_column(place, name, _table(records, file)[name])
    return table


def _bytes_column(file: Location, binary: list[tuple[str, float]], others: list[str], asked: str | None) -> str | None:
    """Of the `binary` columns, which come with their bytes a row, the one that holds the photos' files."""
    # Spark's `image` source keeps bare pixels, beside the path of their file.
    binary = [(path, size) for path, size in binary if path.removesuffix("data") + "nChannels" not in others]
    if asked:
        return next((path for path, _ in binary if asked in (path, path.partition(".")[0])), None)
    named = [path for path, _ in binary if heading(path.partition(".")[0]) in headings.BYTES]
    if len(fitting := named or [path for path, size in binary if size >= _LEAST_PHOTO_BYTES]) > 1:
        raise InputError(f"{file}: the photos may be in {some_of(fitting)}. Name their column with --image-column.")
    return fitting[0] if fitting else None


def jsonl_rows(file: Location, encoding: str | None) -> Rows:
    lines = enumerate(read_text(file, encoding).split("\n"), 1)
    records = [_json(line, f"{file}, line {number}") for number, line in lines if line.strip()]
    return Rows(_table([_record(each, "objects") for each in records], file))


def is_sidecar(name: str) -> bool:
    """Whether a tar's member may hold facts or labels of a photo."""
    return name.lower().endswith(_SIDECARS)


def tar_rows(file: Location, members: Sequence[Member], image_column: str | None) -> Rows:
    """A row for each photo, with what its sidecars hold. WebDataset gives a sample's files one name up to the dot."""
    samples: dict[str, dict[str, Member]] = defaultdict(dict)
    visible = [each for each in members if all(is_visible(part) for part in each.name.split("/") if part != ".")]
    stems = {posixpath.splitext(each.name)[0] for each in visible if is_photo(each.name)}
    for member in visible:
        # A plain archive's photos may have dots in their names, so the sample is the shortest that has a photo.
        dots = [at for at, letter in enumerate(member.name) if letter == "." and at > member.name.rfind("/")]
        if dots:
            dot = dots[0] if image_column else next((at for at in dots if member.name[:at] in stems), dots[0])
            samples[member.name[:dot]][member.name[dot + 1 :]] = member
    records, addresses, skipped = [], [], []
    for parts in samples.values():
        pictures = {kind: member for kind, member in parts.items() if is_photo(member.name)}
        for kind, photo in pictures.items():
            if kind != image_column if image_column else "." in kind:
                skipped.append(photo.name)
                continue
            facts = [_sidecar(file, own, member) for own, member in parts.items() if is_sidecar(member.name)]
            record = {key: value for each in facts for key, value in each.items() if heading(key) not in headings.PATH}
            records.append(record | {"file_name": photo.name})
            addresses.append(Address(file, "tar", photo.start, size=photo.size))
    return Rows(_table(records, file), addresses, skipped=skipped)


def _sidecar(file: Location, kind: str, member: Member) -> dict[str, Any]:
    """`kind` is what follows the sample's name, as `json` or `boxes.npy`."""
    origin, (name, _, suffix) = f"{file}, {member.name}", kind.lower().rpartition(".")
    if suffix == "json":
        return _record(_json(member.data, origin), name or "objects")
    try:
        return {name or suffix: np.load(io.BytesIO(member.data)).tolist() if suffix == "npy" else member.data.decode()}
    except (ValueError, EOFError) as error:
        raise InputError(f"{origin} cannot be read ({error}). Write that sample again.") from None


def _json(text: str | bytes, origin: str) -> object:
    try:
        return json.loads(text, parse_constant=lambda _: None)  # pandas writes NaN for what is missing
    except (ValueError, RecursionError) as error:
        raise InputError(f"{origin} is not valid JSON ({getattr(error, 'msg', error)}). Correct it.") from None


def _record(value: object, name: str) -> dict[str, Any]:
    """An object as it is, and anything else as the value of `name`."""
    return value if isinstance(value, dict) else {name: value}


def _table(records: list[dict[str, Any]], file: Location) -> pa.Table:
    columns = {}
    for key in dict.fromkeys(key for record in records for key in record):
        values = [record.get(key) for record in records]
        try:
            columns[key] = pa.array(values)
        except (pa.ArrowException, OverflowError) as error:
            if any(isinstance(value, list | dict) for value in values):
                raise InputError(f"{file}: `{key}` is not of one shape in all rows ({error}). Make it so.") from None
            columns[key] = pa.array([None if value is None else str(value) for value in values])
    return pa.table(columns)
