"""PyIceberg's side of the SET NOT NULL benchmark.

python many_files.py make WAREHOUSE FILES    makes default.many, whose manifests list files that do not exist
python many_files.py plan WAREHOUSE          prints the files that a scan plans, and the seconds that it took
"""

import struct
import sys
import time
from pathlib import Path

from pyiceberg.io.pyarrow import PyArrowFileIO
from pyiceberg.manifest import (
    DataFile,
    DataFileContent,
    FileFormat,
    ManifestEntry,
    ManifestEntryStatus,
    ManifestFile,
    write_manifest,
    write_manifest_list,
)
from pyiceberg.partitioning import PartitionField, PartitionSpec
from pyiceberg.schema import Schema
from pyiceberg.table import StaticTable
from pyiceberg.table.metadata import new_table_metadata
from pyiceberg.table.snapshots import Operation, Snapshot, Summary
from pyiceberg.table.sorting import UNSORTED_SORT_ORDER
from pyiceberg.transforms import IdentityTransform
from pyiceberg.typedef import Record
from pyiceberg.types import LongType, NestedField

COLUMNS = ["id", "day", "customer", "product", "quantity", "price", "store", "discount"]
SCHEMA = Schema(*(NestedField(number, name, LongType()) for number, name in enumerate(COLUMNS, 1)))
SPEC = PartitionSpec(PartitionField(2, 1000, IdentityTransform(), "day"))
FILES_PER_MANIFEST = 1000
ROWS_PER_FILE = 500_000
SNAPSHOT_ID = 1


def data_file(folder: Path, number: int) -> DataFile:
    """Only `discount` has nulls: one in each file."""
    day = number // 100
    noise = {field: hash((number, field)) % 1_000_000 for field in SCHEMA.field_ids}
    return DataFile.from_args(
        content=DataFileContent.DATA,
        file_path=f"{folder.as_uri()}/data/day={day}/{hash((number, 0)) % 2**63:016x}-{number}.parquet",
        file_format=FileFormat.PARQUET,
        partition=Record(day),
        record_count=ROWS_PER_FILE,
        file_size_in_bytes=sum(noise.values()),
        column_sizes=noise,
        value_counts=dict.fromkeys(noise, ROWS_PER_FILE),
        null_value_counts={field: int(COLUMNS[field - 1] == "discount") for field in noise},
        lower_bounds={field: struct.pack("<q", day if field == 2 else low) for field, low in noise.items()},
        upper_bounds={field: struct.pack("<q", day if field == 2 else 3 * low) for field, low in noise.items()},
    )


def manifest(folder: Path, numbers: range) -> ManifestFile:
    output = PyArrowFileIO().new_output(f"{folder.as_uri()}/metadata/m{numbers.start}.avro")
    with write_manifest(2, SPEC, SCHEMA, output, SNAPSHOT_ID, "deflate") as writer:
        for number in numbers:
            file = data_file(folder, number)
            writer.add_entry(ManifestEntry.from_args(status=ManifestEntryStatus.ADDED, data_file=file))
    return writer.to_manifest_file()


def make(folder: Path, files: int) -> None:
    (folder / "metadata").mkdir(parents=True)
    location = f"{folder.as_uri()}/metadata/snap.avro"
    starts = range(0, files, FILES_PER_MANIFEST)
    with write_manifest_list(2, PyArrowFileIO().new_output(location), SNAPSHOT_ID, None, 1, "deflate") as writer:
        writer.add_manifests([manifest(folder, range(files)[start : start + FILES_PER_MANIFEST]) for start in starts])
    snapshot = Snapshot.model_validate(
        {
            "snapshot-id": SNAPSHOT_ID,
            "sequence-number": 1,
            "manifest-list": location,
            "summary": Summary(Operation.APPEND),
        }
    )
    empty = new_table_metadata(SCHEMA, SPEC, UNSORTED_SORT_ORDER, folder.as_uri())
    changes = {"snapshots": [snapshot], "current_snapshot_id": SNAPSHOT_ID, "last_sequence_number": 1}
    (folder / "metadata/v1.metadata.json").write_text(empty.model_copy(update=changes).model_dump_json())


def plan(folder: Path) -> None:
    table = StaticTable.from_metadata(str(folder / "metadata/v1.metadata.json"))
    started = time.perf_counter()
    files = sum(1 for _ in table.scan().plan_files())
    print(files, time.perf_counter() - started)


if __name__ == "__main__":
    table_folder = Path(sys.argv[2]).absolute() / "default/many"
    if sys.argv[1] == "make":
        make(table_folder, int(sys.argv[3]))
    else:
        plan(table_folder)
