"""The Python peers' side of compare.py.

    timer.py (register | pyiceberg | iceberg-evolve) WAREHOUSE TABLE..

Makes the ten changes to each table, and prints the milliseconds. PyIceberg has no filesystem catalog, so the tables
are first registered in a SQLite one.
"""

import sys
import time
from pathlib import Path

from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.table import Table
from pyiceberg.types import LongType, StringType


def with_pyiceberg(table: Table) -> None:
    with table.update_schema() as update:
        for index in range(3):
            update.rename_column(f"c{index}", f"r{index}").update_column(f"c{index + 3}", LongType())
        for index in range(2):
            update.delete_column(f"c{index + 6}").add_column(f"n{index}", StringType())


def with_iceberg_evolve(table: Table, target: Path) -> None:
    from iceberg_evolve.schema import Schema
    from rich.console import Console

    wanted = Schema.from_file(str(target))
    Schema(table.schema()).evolve(wanted, table, quiet=True, allow_breaking=True, console=Console(quiet=True))


def main(tool: str, warehouse: str, *tables: str) -> None:
    catalog = SqlCatalog("peers", uri=f"sqlite:///{warehouse}/catalog.db", warehouse=f"file://{warehouse}")
    if tool == "register":
        catalog.create_namespace_if_not_exists("db")
    for name in tables:
        started = time.perf_counter()
        if tool == "register":
            catalog.register_table(f"db.{name}", f"file://{warehouse}/db/{name}/metadata/v1.metadata.json")
        elif tool == "pyiceberg":
            with_pyiceberg(catalog.load_table(f"db.{name}"))
        else:
            with_iceberg_evolve(catalog.load_table(f"db.{name}"), Path(warehouse, "target.json"))
        print((time.perf_counter() - started) * 1000)


if __name__ == "__main__":
    main(*sys.argv[1:])
