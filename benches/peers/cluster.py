"""Times rewrites on a cluster on loopback, and takes the client's memory for 100,000 files. Checks every result.

    python benches/peers/cluster.py SHELL [scaling] [cost] [files]

SHELL is an optimized datafusion-evolve with the feature `cluster`, beside its datafusion-evolve-cluster.
Needs two cores, and `taskset`. Prints Markdown.
"""

import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from compare import header, row
from wide_table import TO_INTEGER, Table, in_turns, query, run_parts, seconds

CONVERT = TO_INTEGER.sql
# The same values as CONVERT gives, after work that leaves the disk idle.
COSTLY = f"{CONVERT} + length(md5(md5(token0))) - 32"


@contextmanager
def cluster(executors: int) -> Iterator[list[str]]:
    """Gives the shell's flags for it. Each executor has one thread, and one core."""
    with ExitStack() as running:

        def start(*command: str | Path) -> str:
            process = running.enter_context(subprocess.Popen(command, stderr=subprocess.PIPE, text=True))
            running.callback(process.kill)
            assert process.stderr
            return str(process.stderr.readline())

        program = Path(sys.argv[1]).resolve().with_name("datafusion-evolve-cluster")
        address = start(program, "scheduler", "--port", "0").split()[-1]
        for core in range(executors):
            start("taskset", "-c", str(core), program, "executor", "--scheduler", address, "--threads", "1")
        # An executor says that it works before the scheduler knows of it.
        time.sleep(1)
        yield ["--cluster", address]


def timed(table: Table, sql: str, executors: int) -> float:
    """With no executors, it is a local run."""
    with ExitStack() as running:
        flags = running.enter_context(cluster(executors)) if executors else []
        with table.converted():
            return seconds(lambda: table.sql(sql, *flags))


def scaling() -> None:
    table = Table(files=32)
    one, two, local = in_turns(*(lambda count=count: timed(table, COSTLY, count) for count in (1, 2, 0)), runs=3)
    header("table", "one executor, s", "two", "no cluster")
    row(f"two md5 for each row, {table.size()}", f"{one:.1f}", f"{two:.1f} ({one / two:.2f}x)", f"{local:.1f}")


def cost() -> None:
    table = Table()
    two, local = in_turns(lambda: timed(table, CONVERT, 2), lambda: timed(table, CONVERT, 0))
    header("table", "two executors, s", "no cluster")
    row(f"a plain cast, {table.size()}", f"{two:.2f}", f"{local:.2f}")


def files() -> None:
    table = Table(rows=1, files=1)
    table.sql("ALTER TABLE db.t ADD PARTITION FIELD id")
    for start in range(1, 100_000, 10_000):
        table.sql(f"INSERT INTO db.t {query(range(start, min(start + 10_000, 100_000)))}")
    with table.converted(), cluster(2) as flags:
        took, peak = table.seconds_and_peak(CONVERT, *flags)
    header("table", "two executors, s", "the client's peak, MB")
    row(table.size(), f"{took:.0f}", f"{peak:.0f}")


if __name__ == "__main__":
    run_parts(scaling, cost, files)
