"""Check with PyIceberg that tables hold the rows they were given, and that filters find each row.

    python pyiceberg_check.py METADATA_FILE ROWS_PARQUET ...

The first column is a unique `id`. Prints one line for each fault.
"""

import sys

import pyarrow.parquet as pq
from pyiceberg.expressions import AlwaysTrue, And, BooleanExpression, EqualTo, IsNull
from pyiceberg.table import StaticTable


def matching(row: dict[str, object]) -> BooleanExpression:
    condition: BooleanExpression = AlwaysTrue()
    for name, value in row.items():
        if name != "id":
            condition = And(condition, IsNull(name) if value is None else EqualTo(name, value))
    return condition


def check(metadata_file: str, rows_file: str) -> None:
    table = StaticTable.from_metadata(metadata_file)
    expected = pq.read_table(rows_file).sort_by("id").to_pylist()
    found = table.scan().to_arrow().sort_by("id").to_pylist()
    if found != expected:
        print(f"{metadata_file}: found {found}, expected {expected}")
    for row in expected:
        files = list(table.scan(row_filter=matching(row)).plan_files())
        paths = [task.file.file_path.removeprefix("file://") for task in files]
        if [pq.ParquetFile(path).read()["id"].to_pylist() for path in paths] != [[row["id"]]]:
            print(f"{metadata_file}: a filter for {row} plans {len(files)} files")


for pair in zip(sys.argv[1::2], sys.argv[2::2], strict=True):
    check(*pair)
