"""Check with PyIceberg that tables hold the rows they were given, and that filters find each row.

    python pyiceberg_check.py METADATA_FILE ROWS_PARQUET ...

The first column is a unique `id`. Prints one line for each fault.
"""

import sys
import uuid

import pyarrow.parquet as pq
from pyiceberg.expressions import AlwaysTrue, And, BooleanExpression, EqualTo, IsNull
from pyiceberg.table import StaticTable


def plain(row: dict[str, object]) -> dict[str, object]:
    return {name: value.bytes if isinstance(value, uuid.UUID) else value for name, value in row.items()}


def matching(row: dict[str, object]) -> BooleanExpression:
    condition: BooleanExpression = AlwaysTrue()
    for name, value in row.items():
        if name != "id":
            condition = And(condition, IsNull(name) if value is None else EqualTo(name, value))
    return condition


def check(metadata_file: str, rows_file: str) -> None:
    table = StaticTable.from_metadata(metadata_file)
    expected = pq.read_table(rows_file).sort_by("id").to_pylist()
    found = [plain(row) for row in table.scan().to_arrow().sort_by("id").to_pylist()]
    if found != expected:
        print(f"{metadata_file}: found {found}, expected {expected}")
    for row in expected:
        files = list(table.scan(row_filter=matching(row)).plan_files())
        if [pq.ParquetFile(task.file.file_path.removeprefix("file://")).read()["id"].to_pylist() for task in files] != [
            [row["id"]]
        ]:
            print(f"{metadata_file}: a filter for {row} plans {len(files)} files")


for pair in zip(sys.argv[1::2], sys.argv[2::2], strict=True):
    check(*pair)
