"""The benchmarks' tables, the changes made to them, and the check of each result."""

import json
import subprocess
import uuid
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Json = dict[str, Any]


def fields(count: int) -> list[Json]:
    return [{"id": index + 1, "name": f"c{index}", "required": False, "type": "int"} for index in range(count)]


def ten_changes(old: list[Json]) -> list[Json]:
    renamed = [field | {"name": f"r{index}"} for index, field in enumerate(old[:3])]
    widened = [field | {"type": "long"} for field in old[3:6]]
    added = [{"id": len(old) + 1 + index, "name": f"n{index}", "required": False, "type": "string"} for index in (0, 1)]
    return renamed + widened + old[8:] + added


def all_renamed(old: list[Json]) -> list[Json]:
    return [field | {"name": f"r{index}"} for index, field in enumerate(old)]


def reversed_order(old: list[Json]) -> list[Json]:
    return old[::-1]


def column_list(wanted: list[Json]) -> str:
    def column(field: Json) -> str:
        hint = f" RENAMED FROM c{field['id'] - 1}" if field["name"].startswith("r") else ""
        return f"{field['name']} {field['type'].replace('long', 'bigint')}{hint}"

    return "(" + ", ".join(map(column, wanted)) + ")"


@dataclass(frozen=True)
class Shape:
    columns: int
    schemas: int = 1
    snapshots: int = 0

    def __str__(self) -> str:
        history = f", {self.schemas} schemas, {self.snapshots:,} snapshots" if self.snapshots else ""
        return f"{self.columns:,} columns{history}"

    def metadata(self, shell: Path, scratch: Path) -> Json:
        """A table with a history has one real data file, which a plan asks about. Old snapshots are only listed."""
        script = scratch / "create.sql"
        insert = "INSERT INTO t (c0, c6) VALUES (1, 2)" if self.snapshots else ""
        script.write_text(f"CREATE TABLE t {column_list(fields(self.columns))}; {insert}")
        subprocess.run([shell, "-q", "-w", scratch, "-f", script], check=True, stdout=subprocess.DEVNULL)
        table = newest_metadata(scratch / "default/t")
        if not self.snapshots:
            return table
        last = self.schemas - 1
        schemas = [
            {"type": "struct", "schema-id": n, "fields": fields(self.columns - last + n)} for n in range(last + 1)
        ]
        real = table["snapshots"][0] | {"schema-id": last}
        numbers = range(1, self.snapshots + 1)
        snapshots = [real | {"snapshot-id": n, "parent-snapshot-id": n - 1, "sequence-number": n} for n in numbers]
        del snapshots[0]["parent-snapshot-id"]
        return table | {
            "schemas": schemas,
            "current-schema-id": last,
            "snapshots": snapshots,
            "snapshot-log": [{"snapshot-id": n, "timestamp-ms": real["timestamp-ms"]} for n in numbers],
            "current-snapshot-id": self.snapshots,
            "last-sequence-number": self.snapshots,
            "refs": {"main": {"snapshot-id": self.snapshots, "type": "branch"}},
            "metadata-log": [],
        }


def write_copies(metadata: Json, warehouse: Path, count: int) -> list[str]:
    names, rest = (
        [f"t{uuid.uuid4().hex}" for _ in range(count)],
        json.dumps(metadata | {"location": "@"}, separators=",:"),
    )
    for name in names:
        folder = warehouse / "db" / name / "metadata"
        folder.mkdir(parents=True)
        (folder / "v1.metadata.json").write_text(rest.replace('"@"', json.dumps(folder.parent.as_uri())))
        (folder / "version-hint.text").write_text("1")
    return names


def newest_metadata(table: Path) -> Json:
    files = (table / "metadata").glob("*.metadata.json")
    return json.loads(max(files, key=lambda file: (file.stat().st_mtime_ns, file.name)).read_bytes())


def check(table: Path, wanted: list[Json], snapshots: int) -> None:
    metadata = newest_metadata(table)
    (schema,) = (schema for schema in metadata["schemas"] if schema["schema-id"] == metadata["current-schema-id"])
    found = [{key: field[key] for key in ("id", "name", "required", "type")} for field in schema["fields"]]
    if found != wanted or len(metadata.get("snapshots", [])) != snapshots:
        raise SystemExit(f"{table} is not what its change should have made it")
