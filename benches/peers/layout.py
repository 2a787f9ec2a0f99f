"""Times REWRITE DATA beside DuckDB and Spark, and at ten times the size under a limit on memory. Checks every result.

    python benches/peers/layout.py SHELL [peers] [large]

SHELL is an optimized datafusion-evolve. Needs Java 17 and the packages of tests/reference/requirements.txt.
Prints Markdown.
"""

import os
import tempfile
from pathlib import Path

import duckdb
import pyarrow.compute
import pyarrow.parquet
from compare import header, row
from wide_table import ROWS, Table, in_turns, run_parts, seconds

BUCKETS = "ALTER TABLE db.t ADD PARTITION FIELD bucket(16, id), WRITE ORDERED BY score0"
PARTITIONS = "ALTER TABLE db.t ADD PARTITION FIELD count0, WRITE ORDERED BY score0"


def check_layout(table: Table, partitions: int) -> None:
    files = table.data_files()
    assert len({file.parent for file in files}) == partitions
    for file in files:
        scores = pyarrow.parquet.ParquetFile(file).read(["score0"])[0]
        assert pyarrow.compute.all(pyarrow.compute.less_equal(scores[:-1], scores[1:])).as_py()


def peers() -> None:
    sizes: dict[str, int] = {}

    def ours() -> float:
        with table.changed():
            took = seconds(lambda: table.sql(f"{BUCKETS}, REWRITE DATA"))
            check_layout(table, 16)
            sizes["Our"] = table.files_and_bytes()[1]
            return took

    def by_duckdb() -> float:
        rows = f"SELECT *, hash(id) % 16 AS bucket FROM '{table.folder}/db/t/data/*.parquet' ORDER BY bucket, score0"
        with tempfile.TemporaryDirectory() as scratch, duckdb.connect() as connection:
            copy = f"COPY ({rows}) TO '{scratch}' (FORMAT parquet, COMPRESSION zstd, PARTITION_BY (bucket))"
            took = seconds(lambda: (connection.execute(copy), os.sync()))
            assert connection.execute(f"SELECT count(*) FROM '{scratch}/*/*.parquet'").fetchall() == [(ROWS,)]
            sizes["DuckDB's"] = sum(file.stat().st_size for file in Path(scratch).glob("*/*.parquet"))
            return took

    def by_spark() -> float:
        def rewrite(name: str) -> str:
            options = "strategy => 'sort', options => map('rewrite-all', 'true')"
            return f"CALL system.rewrite_data_files(table => '{name}', {options})"

        with table.changed():
            # A quarter of the rows, in another table, warms the JVM up.
            table.sql(f"CREATE TABLE db.u AS SELECT * FROM db.t WHERE id < {ROWS // 4}")
            table.sql(f"{BUCKETS}; {BUCKETS.replace('db.t', 'db.u')}")
            took = table.spark(rewrite("db.u"), rewrite("db.t"))[1]
            check_layout(table, 16)
            return took

    table = Table()
    we, duck = in_turns(ours, by_duckdb)
    header("table", "ours, s", "DuckDB", "warm Spark, once")
    row(table.size(), f"{we:.1f}", *(f"{took:.1f} ({took / we:.1f}x)" for took in (duck, by_spark())))
    print(*(f"{whose} files have {size / 1e6:.0f} MB." for whose, size in sizes.items()))


def large() -> None:
    table = Table(rows=10 * ROWS, files=1)
    header(f"{table.size()}, under -m 1g, into", "s", "peak, MB", "files")
    for layout, partitions in [(BUCKETS, 16), (PARTITIONS, 1000)]:
        with table.changed():
            took, peak = table.seconds_and_peak(f"{layout}, REWRITE DATA", "-m", "1g")
            check_layout(table, partitions)
            row(f"{partitions:,} partitions", f"{took:.0f}", f"{peak:.0f}", table.files_and_bytes()[0])


if __name__ == "__main__":
    run_parts(peers, large)
