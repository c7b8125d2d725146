import duckdb
import pytest

from densedet.analytics.database import Database


@pytest.mark.slow
def test_a_query_that_cannot_spill_gets_the_memory_that_it_needs():
    limit = "SELECT current_setting('memory_limit')"
    with Database(photos=1) as database:
        before = database.column(limit)
        assert database.column("SELECT len(list(range)) FROM range(40_000_000)") == [40_000_000]
        assert database.column(limit) != before


def test_it_reads_no_other_file_and_loads_no_extension(tmp_path):
    (tmp_path / "other.csv").write_text("a\n1")
    with Database(photos=1) as database:
        with pytest.raises(duckdb.PermissionException):
            database.table("FROM read_csv(?)", str(tmp_path / "other.csv"))
        settings = "SELECT name, value FROM duckdb_settings() WHERE name LIKE 'auto%known_extensions'"
        assert set(database.pairs(settings).values()) == {"false"}
