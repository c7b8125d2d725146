"""Drawn shelves for audits of several visits, and ways to read those."""

import pyarrow.parquet as pq

from tests.retail.fixtures import FACING, LEFT, PITCH, TOP

FULL = ["#" * 20] * 4
HOLED = ["#" * 20, "########....########", "#" * 20, "#" * 20]
OPTIONS = ("--pattern", "{store}/{date}/*", "--workers", 0)


def rows(folder, table, store):
    return [row for row in pq.read_table(folder / f"{table}.parquet").to_pylist() if row["store"] == store]


def changes(folder, store, day):
    own = [row for row in rows(folder, "changes", store) if row["date"].day == day]
    return sorted((row["status"], row["missing_facings"], row["empty_since"].day) for row in own)


def slot(shelf, place):
    floor = TOP + PITCH * (shelf + 1) - 22
    return [LEFT + FACING * place, floor - 92, LEFT + FACING * (place + 1), floor]
