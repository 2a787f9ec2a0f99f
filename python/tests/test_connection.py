import datetime
import multiprocessing
import subprocess
import sys
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from datafusion_evolve import DataError, InterfaceError, ProgrammingError, __version__, connect

ORDERS = "SELECT * FROM orders ORDER BY id"
ROWS = [(1, "a"), (2, None)]


def test_the_warehouse_is_a_path_a_property_or_the_default(con):
    for other in [connect(Path("warehouse")), connect(type="filesystem", warehouse="warehouse"), connect()]:
        assert other.sql(ORDERS).fetchall() == ROWS


def test_a_named_catalog_has_its_pyiceberg_settings(con):
    Path(".pyiceberg.yaml").write_text("catalog:\n  prod:\n    warehouse: warehouse")
    assert connect(catalog="prod").sql("SELECT count(*) FROM prod.default.orders").fetchall() == [(2,)]
    with pytest.raises(ProgrammingError, match="Catalog pord needs the property"):
        connect(catalog="pord")


@pytest.mark.parametrize("option", ["dryrun", "dry-run", "DryRun", "readonly", "autocommit"])
def test_a_mistyped_dry_run_is_not_ignored(option):
    with pytest.raises(ProgrammingError, match="Did you mean dry_run"):
        connect(**{option: True})


def test_bare_names_resolve_in_the_namespace(con):
    connect(namespace="shop").sql("CREATE SCHEMA shop; CREATE TABLE items AS SELECT 7 AS id")
    assert con.sql("SELECT * FROM shop.items").fetchall() == [(7,)]


def test_a_moved_table_is_read_through_a_rebase(con, tmp_path):
    Path("warehouse").rename("moved")
    assert connect("moved", rebase={str(tmp_path / "warehouse"): tmp_path / "moved"}).sql(ORDERS).fetchall() == ROWS


def test_a_dry_run_sees_its_changes_and_writes_nothing(con, caplog):
    dry = connect(dry_run=True)
    assert dry.sql("ALTER TABLE orders ADD COLUMN qty INT; SELECT qty FROM orders").fetchall() == [(None,), (None,)]
    assert (
        dry.sql("INSERT INTO orders (id) VALUES (3)").notices == caplog.messages == ["Dry run: no rows were written."]
    )
    assert con.sql(ORDERS).fetchall() == ROWS


def test_a_script_stops_at_its_first_failure(con):
    with pytest.raises(ProgrammingError, match="Did you mean orders"):
        con.sql("INSERT INTO orders VALUES (3, 'c'); SELECT * FROM order_; INSERT INTO orders VALUES (4, 'd')")
    assert con.sql(ORDERS).fetchall() == [*ROWS, (3, "c")]


def test_a_result_converts_as_often_as_asked(con):
    result, columns = con.sql(ORDERS), {"id": [1, 2], "note": ["a", None]}
    assert result.fetchall() == list(result) == ROWS
    assert result.to_arrow().to_pydict() == pa.table(result).to_pydict() == columns
    assert result.to_polars().rows() == pl.DataFrame(result).rows() == ROWS
    assert result.to_pandas()["id"].tolist() == [1, 2]


def test_pandas_gets_every_digit_of_an_integer_among_nulls(con):
    frame = con.sql("SELECT * FROM (VALUES (9007199254740993), (NULL)) v(n)").to_pandas()
    assert frame["n"].tolist() == [9007199254740993, None]


def test_an_empty_result_keeps_its_columns(con):
    assert con.sql("SELECT * FROM orders WHERE id > 9").to_arrow().column_names == ["id", "note"]
    assert con.sql("-- nothing").fetchall() == []


@pytest.mark.parametrize("sql", ["INSERT INTO orders VALUES (3, 'c')", "ALTER TABLE orders ADD COLUMN qty INT"])
def test_a_change_runs_at_once_and_never_again(con, sql):
    def versions():
        return len(list(Path("warehouse").rglob("*.metadata.json")))

    before, result = versions(), con.sql(sql)
    assert versions() == before + 1
    assert len({(repr(result), result._repr_html_(), *result.fetchall()) for _ in range(2)}) == 1
    assert versions() == before + 1


def test_showing_a_result_reads_only_its_start(con):
    assert repr(con.sql("SELECT * FROM range(1000000000000)")).endswith("19\nFirst 20 rows")


class ArrayOnly:
    def __arrow_c_array__(self, requested_schema=None):
        return pa.record_batch({"id": [7]}).__arrow_c_array__(requested_schema)


@pytest.mark.parametrize(
    "make",
    [pa.table, pd.DataFrame, pl.DataFrame, lambda columns: pa.table(columns).to_reader(), lambda _: ArrayOnly()],
)
def test_arrow_data_is_registered_and_can_be_read_twice(con, make):
    con.register("incoming", make({"id": [7]}))
    assert con.sql("SELECT id FROM incoming UNION ALL SELECT id FROM incoming").fetchall() == [(7,), (7,)]


@pytest.mark.parametrize("schema", [pa.schema({"id": pa.int64()}), pl.Schema({"id": pl.Int64})])
def test_a_bare_schema_is_a_target(con, schema):
    con.register("wanted", schema)
    [plan] = con.sql("ALTER TABLE orders EVOLVE TO SCHEMA OF wanted KEEP OTHER COLUMNS").plans
    assert [(step.op, step.new_value) for step in plan.steps] == [
        ("type_change", "BIGINT"),
        ("set_nullability", "NULL"),
    ]


@pytest.mark.parametrize("make", [pa.table, pd.DataFrame, pl.DataFrame])
def test_a_data_frame_evolves_a_table_and_goes_into_it(con, make):
    noon = datetime.datetime(2024, 5, 1, 12)
    con.register("incoming", make({"id": [3], "note": ["c"], "at": [noon], "tags": [["x"]], "to": [{"city": "Oslo"}]}))
    con.sql("ALTER TABLE orders EVOLVE TO SCHEMA OF incoming; INSERT INTO orders SELECT * FROM incoming")
    assert con.sql("SELECT * FROM orders WHERE id = 3").fetchall() == [(3, "c", noon, ["x"], {"city": "Oslo"})]


def test_registering_replaces_a_registered_table(con):
    con.register("incoming", pa.table({"id": [7]}))
    con.register("incoming", con.sql("SELECT id + 1 AS id FROM incoming"))
    assert con.sql("SELECT * FROM incoming").fetchall() == [(8,)]
    con.unregister("incoming")
    with pytest.raises(ProgrammingError, match="does not exist"):
        con.sql("SELECT * FROM incoming")


def test_registering_never_hides_or_removes_an_iceberg_table(con):
    for attempt in [lambda: con.register("orders", pa.table({"id": [7]})), lambda: con.unregister("orders")]:
        with pytest.raises(ProgrammingError, match="is an Iceberg table"):
            attempt()
    assert con.sql(ORDERS).fetchall() == ROWS


def test_what_is_not_arrow_is_not_registered(con):
    with pytest.raises(ProgrammingError, match="A dict cannot be registered"):
        con.register("incoming", {"id": [7]})
    with pytest.raises(DataError, match="Series cannot be read as a table"):
        con.register("incoming", pl.Series([7]))


def test_only_a_named_pandas_index_is_a_column(con):
    frame = pd.DataFrame({"id": [7, 8, 9]}, index=[5, 1, 2])
    for data, names in [(frame, ["id"]), (frame.rename_axis("key"), ["id", "key"])]:
        con.register("incoming", data)
        assert con.sql("SELECT * FROM incoming").schema.names == names


def test_a_file_with_sparks_timestamps_is_a_table(con):
    far = datetime.datetime(9999, 12, 31)
    pq.write_table(pa.table({"at": [far]}), "spark.parquet", use_deprecated_int96_timestamps=True, store_schema=False)
    assert con.sql("SELECT * FROM 'spark.parquet'").fetchall() == [(far,)]


def test_threads_share_a_connection_and_a_result(con):
    result = con.sql("SELECT * FROM range(50000)")
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(lambda _: result.to_arrow().num_rows, range(4))) == {50000}
        list(pool.map(lambda key: con.sql("INSERT INTO orders (id) VALUES (?)", [key]), [3, 4, 5]))
    assert con.sql("SELECT id FROM orders ORDER BY id").fetchall() == [(1,), (2,), (3,), (4,), (5,)]


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_process_gets_an_error_and_no_hang(con):
    with multiprocessing.get_context("fork").Pool(1) as pool, pytest.raises(InterfaceError, match="spawn"):
        pool.apply_async(connect).get(timeout=60)


def test_the_shell_is_installed(con):
    def shell(*args):
        done = subprocess.run([Path(sysconfig.get_path("scripts"), "datafusion-evolve"), *args], capture_output=True)
        return done.returncode, done.stdout.decode().split()

    assert shell("--format", "csv", "-c", "SELECT id FROM orders ORDER BY id") == (0, ["id", "1", "2"])
    assert shell("--version") == (0, ["datafusion-evolve", __version__])
    assert shell("--check", "-c", "ALTER TABLE orders ADD COLUMN qty INT")[0] == 3


def test_a_dump_plans_no_step(con):
    [plan] = con.sql(con.dump()).all_plans
    assert (plan.table, plan.steps) == ("default.orders", ())
    assert con.dump("orders").startswith("CREATE OR EVOLVE TABLE orders (")
