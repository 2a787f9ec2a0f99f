"""Times a conversion on the S3 server, directly and over a slow link, and counts the bytes that pass the client.

    python benches/peers/s3.py SHELL

SHELL is an optimized datafusion-evolve. Needs the servers of .ci/servers. Checks every result, and prints Markdown.
"""

import os
from statistics import median
from unittest.mock import patch

from compare import header, row
from relay import relay
from wide_table import Table, seconds

LARGE_ROW_GROUPS: dict[str, object] = {"write.parquet.row-group-limit": 100_000_000}


def over_a_slow_link(table: Table) -> tuple[float, int]:
    with (
        table.converted(),
        relay(os.environ["EVOLVE_TEST_S3"], megabits=200, round_trip=0.02) as (endpoint, directions),
        patch.object(table, "endpoint", endpoint),
    ):
        return seconds(lambda: table.sql(table.conversion.sql)), sum(each.passed for each in directions)


def report(title: str, table: Table, runs: int) -> None:
    direct = median(table.convert() for _ in range(runs))
    slow, passed = map(median, zip(*(over_a_slow_link(table) for _ in range(runs)), strict=True))
    row(f"{table.size()}, {title}", f"{direct:.2f}", f"{slow:.2f}", f"{passed / table.files_and_bytes()[1]:.2f}")


if __name__ == "__main__":
    header("table", "on loopback, s", "at 200 Mbit/s and 20 ms, s", "traffic over its size")
    ordinary = Table(s3=True)
    report("of one row group each", ordinary, runs=3)
    # Nothing is copied between buckets.
    ordinary.sql(f"ALTER TABLE db.t SET TBLPROPERTIES ('write.data.path' = 's3://other/{ordinary.folder.name}')")
    report("all through the client", ordinary, runs=3)
    report("in row groups of 128 MB", Table(files=1, s3=True, properties=LARGE_ROW_GROUPS), runs=3)
