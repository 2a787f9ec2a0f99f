"""Times a conversion beside DuckDB, Lance, Spark and a plain copy, and INSERT beside COPY. Checks every result.

    python benches/peers/rewrite.py SHELL [convert] [casts] [deletes] [lance] [spark] [memory] [insert]

SHELL is an optimized datafusion-evolve. Needs Java 17 and the packages of tests/reference/requirements.txt, and
`lance` needs pylance. `memory` also uses the servers of .ci/servers, if they run. Prints Markdown.
"""

import os
import shutil
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median

import duckdb
import pyarrow.dataset
from compare import header, row
from wide_table import ROWS, RUNS, TO_DECIMAL, TO_INTEGER, TO_TIMESTAMP, Table, in_turns, run_parts, seconds


def into_scratch(table: Table, work: Callable[[Path, Path], object]) -> float:
    def each_file() -> None:
        for file in files:
            work(file, Path(scratch, file.name))
        os.sync()

    files = table.data_files()
    with tempfile.TemporaryDirectory() as scratch:
        return seconds(each_file)


def copy(table: Table) -> float:
    return into_scratch(table, shutil.copyfile)


def by_duckdb(table: Table, columns: str = "* REPLACE ({})") -> float:
    """Writes `columns` of each file to a new one, with `{}` for the converted column."""

    def encode_anew(old: Path, new: Path) -> None:
        rows = f"SELECT {columns.format(f'CAST(qty AS {table.conversion.type}) AS qty')} FROM '{old}'"
        ((count,),) = connection.execute(f"COPY ({rows}) TO '{new}' (FORMAT parquet, COMPRESSION zstd)").fetchall()
        assert count > 0

    with duckdb.connect() as connection:
        return into_scratch(table, encode_anew)


def convert() -> None:
    header("table", "ours, s", "copy and sync (we take)", "DuckDB (it takes)")
    for title, table in [("16 columns", Table()), ("100 columns", Table(rows=1_000_000, columns=100))]:
        ours, copied, duck = in_turns(table.convert, partial(copy, table), partial(by_duckdb, table))
        cells = [f"{ours:.2f}", f"{copied:.2f} ({ours / copied:.1f}x)", f"{duck:.1f} ({duck / ours:.1f}x)"]
        row(f"{title}, {table.size()}", *cells)


def casts() -> None:
    header("text to", "ours, s", "DuckDB, that column alone", "copy and sync", "ours over their sum")
    for conversion in (TO_INTEGER, TO_DECIMAL, TO_TIMESTAMP):
        table = Table(conversion=conversion)
        ours, duck, copied = in_turns(table.convert, partial(by_duckdb, table, "{}"), partial(copy, table))
        row(conversion.type, f"{ours:.2f}", f"{duck:.2f}", f"{copied:.2f}", f"{ours / (duck + copied):.2f}")


def deletes() -> None:
    by_position = "DELETE FROM db.t WHERE id % 100 = 0"
    kinds = [("position deletes", 2, by_position), ("deletion vectors", 3, by_position)]
    header("1% of each file's rows deleted by", "ours, s", "without deletes")
    for title, version, statement in [*kinds, ("equality deletes", 2, f"EQUALITY DELETE 100 {ROWS}")]:
        table = Table(properties={"format-version": version, "write.delete.mode": "merge-on-read"})
        whole = Table(properties={"format-version": version})
        table.spark(statement)
        assert table.sql("SELECT count(*) FROM db.t") == [[str(ROWS - ROWS // 100)]]
        ours, plain = in_turns(table.convert, whole.convert)
        row(title, f"{ours:.2f} ({ours / plain:.2f}x)", f"{plain:.2f}")


def lance() -> None:
    from lance import write_dataset

    def stored() -> int:
        return sum(file.stat().st_size for file in (table.folder / "lance/data").iterdir())

    def add_column() -> float:
        took = seconds(lambda: (dataset.add_columns({"new": "CAST(qty AS INT)"}), os.sync()))
        assert dataset.count_rows("new = CAST(qty AS INT)") == ROWS
        dataset.drop_columns(["new"])
        return took

    table = Table()
    dataset = write_dataset(pyarrow.dataset.dataset(table.data_files()), table.folder / "lance")
    before = stored()
    ours, theirs = in_turns(table.convert, add_column)
    print(f"\nLance's add_columns: {theirs:.2f} s. We take {ours:.2f} s, {ours / theirs:.1f} times that.")
    print(f"It writes {(stored() - before) / RUNS / 1e6:.0f} MB, and we write the table anew: {table.size()}.")


def spark() -> None:
    def four_statements(old: str) -> list[str]:
        changes = ["ADD COLUMN new INT", f"DROP COLUMN {old}", f"RENAME COLUMN new TO {old}"]
        add, drop, rename = (f"ALTER TABLE db.t {change}" for change in changes)
        return [add, f"UPDATE db.t SET new = CAST({old} AS INT)", drop, rename]

    table = Table()
    ours = median(table.convert() for _ in range(RUNS))
    with table.converted():
        # The first round, on another column, warms the JVM up.
        theirs = sum(table.spark(*four_statements("count0"), *four_statements("qty"))[4:])
    print(f"\nWarm Spark's four statements: {theirs:.1f} s, {theirs / ours:.0f} times our {ours:.2f} s.")


def memory() -> None:
    header("table", "s", "peak, MB")
    for is_s3 in [False, True] if "EVOLVE_TEST_S3" in os.environ else [False]:
        table = Table(rows=10 * ROWS, files=1, s3=is_s3)
        with table.converted():
            took, peak = table.seconds_and_peak(table.conversion.sql)
        row(f"{table.size()}, on {'S3' if is_s3 else 'disk'}", f"{took:.1f}", f"{peak:.0f}")


def insert() -> None:
    table = Table()
    source, checksum = f"'{table.folder}/db/t/data/*.parquet'", table.conversion.checksum

    def append(layout: str = "", *flags: str) -> float:
        table.sql(f"DROP TABLE IF EXISTS db.u; CREATE TABLE db.u SCHEMA OF db.t {layout}")
        took = seconds(lambda: table.sql(f"INSERT INTO db.u SELECT * FROM {source}", *flags))
        assert table.sql(checksum.replace("db.t", "db.u")) == table.sql(checksum)
        return took

    def copy_to() -> float:
        copy = f"COPY (SELECT * FROM {source}) TO '{table.folder}/copy.parquet' OPTIONS (compression 'zstd(3)')"
        return seconds(lambda: table.sql(copy))

    ours, theirs = in_turns(append, copy_to, runs=3)
    print(f"\nINSERT of {table.size()}: {ours:.1f} s, {ours / theirs:.2f} times the {theirs:.1f} s of COPY .. TO.")
    print(f"Into 1,000 partitions, under -m 512m: {append('PARTITIONED BY (count0)', '-m', '512m'):.1f} s.")


if __name__ == "__main__":
    run_parts(convert, casts, deletes, lance, spark, memory, insert)
