"""Times statements on a table with a long history, and prints their seconds and peak memory.

    python benches/history.py SHELL [check] [expiry]

`check` is --check of a converted table that has had 10,000 snapshots since. They are copies of one real append. Every
hundredth is marked as a compaction, so its manifests are read.

`expiry` plans EXPIRE SNAPSHOTS of 10,000 appends, each of ten empty files. Every hundredth merges the last hundred
manifests into one. It needs fastavro.
"""

import json
import sys
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path
from statistics import median

import fastavro

sys.path.append(str(Path(__file__).parent / "peers"))
from compare import Command, milliseconds, output, peak_megabytes
from tables import Json
from wide_table import run_parts

SNAPSHOTS, FILES_PER_SNAPSHOT = 10_000, 10


def lengthen(folder: Path, changes: Callable[[int], Json]) -> None:
    """Adds copies of the last snapshot. `changes` gives what differs in the one with a number."""
    file = max(folder.rglob("v*.metadata.json"))
    metadata = json.loads(file.read_text())
    last = metadata["snapshots"][-1]
    for number in range(1, SNAPSHOTS + 1):
        position = {"parent-snapshot-id": last["snapshot-id"], "sequence-number": last["sequence-number"] + 1}
        last = last | position | {"snapshot-id": number} | changes(number)
        metadata["snapshots"].append(last)
    metadata["refs"]["main"]["snapshot-id"] = metadata["current-snapshot-id"] = SNAPSHOTS
    metadata["last-sequence-number"] = last["sequence-number"]
    file.write_text(json.dumps(metadata))


def report(title: str, command: Command) -> None:
    took = median(milliseconds(output, command) for _ in range(3)) / 1000
    print(f"{title}: {took:.2f} s, {peak_megabytes(command):.0f} MB")


def check() -> None:
    def summary(number: int) -> Json:
        compaction = {"operation": "replace", "deleted-data-files": "1"}
        return {"summary": {"operation": "append"} if number % 100 else compaction}

    with tempfile.TemporaryDirectory() as folder:
        shell, target = [sys.argv[1], "-q", "-w", folder], "CREATE OR EVOLVE TABLE t (id INT, qty INT USING qty)"
        create = "CREATE TABLE t (id INT, qty STRING); INSERT INTO t VALUES (1, '1')"
        output([*shell, "-c", f"{create}; {target}; INSERT INTO t VALUES (2, 2)"])
        lengthen(Path(folder), summary)
        # It must manage without them.
        for data_file in Path(folder).rglob("*.parquet"):
            data_file.unlink()
        report("--check", [*shell, "--check", "-c", target])


class Template:
    """An Avro file of one record, from which others are made."""

    def __init__(self, file: Path) -> None:
        with file.open("rb") as stream:
            reader = fastavro.reader(stream)
            (self.record,), self.header = reader, reader.metadata
        self.schema, self.folder = fastavro.parse_schema(json.loads(self.header["avro.schema"])), file.parent

    def write(self, name: str, records: Iterable[Json]) -> Path:
        with (self.folder / name).open("wb") as stream:
            fastavro.writer(stream, self.schema, records, codec="deflate", metadata=dict(self.header))
        return self.folder / name


def expiry() -> None:
    def manifest(name: str, entries: list[Json]) -> Json:
        file = manifests.write(name, entries)
        return lists.record | {"manifest_path": file.as_uri(), "manifest_length": file.stat().st_size}

    def append(number: int) -> Json:
        for index in range(FILES_PER_SNAPSHOT):
            (file := data / f"{number}-{index}.parquet").touch()
            entries.append(
                manifests.record | {"data_file": manifests.record["data_file"] | {"file_path": file.as_uri()}}
            )
        if number % 100:
            listed.append(manifest(f"m{number}.avro", entries[-FILES_PER_SNAPSHOT:]))
        else:
            listed[-99:] = [manifest(f"m{number}.avro", entries[-100 * FILES_PER_SNAPSHOT :])]
        return {"manifest-list": lists.write(f"snap-{number}.avro", listed).as_uri()}

    with tempfile.TemporaryDirectory() as name:
        folder, shell = Path(name), [sys.argv[1], "-q", "-w", name, "--format", "csv", "-c"]
        output([*shell, f"CREATE TABLE t AS SELECT {', '.join(f'{index} AS c{index}' for index in range(16))}"])
        data, entries, listed = next(folder.rglob("data")), list[Json](), list[Json]()
        lists = Template(next(folder.rglob("snap-*.avro")))
        manifests = Template(Path(lists.record["manifest_path"].removeprefix("file://")))
        lengthen(folder, append)
        command = [*shell, "EXPLAIN MIGRATION ALTER TABLE t EXPIRE SNAPSHOTS OLDER THAN now()"]
        assert f"{SNAPSHOTS} snapshots" in output(command).replace(",", "")
        report("The plan of an expiry", command)


if __name__ == "__main__":
    run_parts(check, expiry)
