"""Times statements on a table with a long history, and prints their seconds and peak memory.

    python benches/history.py SHELL [check] [expiry] [growth]

`check` is --check of a converted table that has had 10,000 snapshots since. They are copies of one real append. Every
hundredth is marked as a compaction, so its manifests are read.

`expiry` plans EXPIRE SNAPSHOTS of 10,000 appends, each of ten empty files. Every hundredth merges the last hundred
manifests into one. It needs fastavro.

`growth` converts a table of one row that has few and many branches, schemas, columns or pending migrations.
"""

import json
import sys
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path
from statistics import median

import fastavro

sys.path.append(str(Path(__file__).parent / "peers"))
from compare import Command, header, milliseconds, output, peak_megabytes, row
from tables import Json
from wide_table import run_parts

SNAPSHOTS, FILES_PER_SNAPSHOT = 10_000, 10


def edit_metadata(folder: Path, edit: Callable[[Json], object]) -> None:
    file = max(folder.rglob("v*.metadata.json"))
    edit(metadata := json.loads(file.read_text()))
    file.write_text(json.dumps(metadata))


def lengthen(folder: Path, changes: Callable[[int], Json]) -> None:
    """Adds copies of the last snapshot. `changes` gives what differs in the one with a number."""

    def add(metadata: Json) -> None:
        last = metadata["snapshots"][-1]
        for number in range(1, SNAPSHOTS + 1):
            position = {"parent-snapshot-id": last["snapshot-id"], "sequence-number": last["sequence-number"] + 1}
            last = last | position | {"snapshot-id": number} | changes(number)
            metadata["snapshots"].append(last)
        metadata["refs"]["main"]["snapshot-id"] = metadata["current-snapshot-id"] = SNAPSHOTS
        metadata["last-sequence-number"] = last["sequence-number"]

    edit_metadata(folder, add)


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


def conversion(columns: int, to: str) -> str:
    return f"ALTER TABLE t {', '.join(f'ALTER COLUMN c{at} TYPE {to} USING c{at}' for at in range(columns))}"


def growth() -> None:
    def create(count: int = 1) -> None:
        values = ", ".join(f"'1' AS c{at}" for at in range(count))
        output([*shell, "-c", f"CREATE TABLE t AS SELECT {values}"])

    def branches(count: int) -> list[str]:
        def add(metadata: Json) -> None:
            (first,) = metadata["snapshots"]
            for number in range(1, count):
                metadata["snapshots"].append(first | {"snapshot-id": number})
                metadata["refs"][f"b{number}"] = {"snapshot-id": number, "type": "branch"}

        create()
        edit_metadata(folder, add)
        return ["-c", conversion(1, "INT")]

    def schemas(count: int) -> list[str]:
        def add(metadata: Json) -> None:
            (first,) = metadata["schemas"]
            for number in range(1, count):
                dropped = {"id": 1 + number, "name": f"d{number}", "required": False, "type": "int"}
                metadata["schemas"].append(first | {"schema-id": number, "fields": [*first["fields"], dropped]})
            metadata["last-column-id"] = count

        create()
        edit_metadata(folder, add)
        return ["-c", conversion(1, "INT")]

    def columns(count: int) -> list[str]:
        create(count)
        output([*shell, "-c", conversion(count, "INT")])
        return ["-c", conversion(count, "STRING")]

    def migrations(count: int) -> list[str]:
        create()
        (files := folder / "migrations").mkdir()
        for number in range(1, count + 1):
            up = conversion(1, "INT" if number % 2 else "STRING")
            down = "ALTER TABLE t DROP COLUMN c0, RESTORE COLUMN c0"
            (files / f"{number:04}_convert.sql").write_text(f"-- migrate:up\n{up};\n-- migrate:down\n{down};\n")
        return ["--dry-run", "-c", f"MIGRATE UP FROM '{files}/'"]

    header("a conversion, by", "few: s", "many: s")
    for case, *counts in [(branches, 30, 900), (schemas, 300, 3000), (columns, 50, 500), (migrations, 10, 100)]:
        cells = []
        for count in counts:
            with tempfile.TemporaryDirectory() as name:
                folder, shell = Path(name), [sys.argv[1], "-q", "-w", name]
                cells.append(f"{count:,}: {milliseconds(output, [*shell, *case(count)]) / 1000:.2f}")
        row(case.__name__, *cells)


if __name__ == "__main__":
    run_parts(check, expiry, growth)
