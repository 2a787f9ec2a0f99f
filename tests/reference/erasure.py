"""A marker is exactly in the files that column_residue lists, before and after an erasure. See histories.py.

PyArrow and fastavro decode every file under the table.
"""

import base64
import csv
import re
import subprocess
from pathlib import Path

import fastavro
import pyarrow as pa
import pyarrow.parquet as pq
from histories import ALLOW, History, Version, folder, run_seeds, shell, totals

MARKER = "M4RK"


class Marked(Version):
    def stored(self, value):
        return None if value is None else f"{MARKER}{value}"


def has_marker(path):
    """None for a file that a kill has cut short."""
    data = path.read_bytes()
    if data.startswith(b"PAR1"):
        try:
            return MARKER in str(pq.ParquetFile(path).read().to_pylist())
        except pa.ArrowInvalid:
            return None
    if data.startswith(b"Obj"):
        with path.open("rb") as file:
            return MARKER in str(list(fastavro.reader(file)))
    # A checkpoint has its statistics in Base64.
    statistics = map(base64.b64decode, re.findall(rb'"stats":"([^"]*)"', data))
    return any(MARKER.encode() in part for part in [data, *statistics])


class Erasure(History):
    def note_version(self, type, offset):
        super().note_version(type, offset)
        self.versions[self.field().fieldId()] = Marked(self.table.schema().schemaId(), "STRING", 0)

    def conversion(self):
        name = self.field().name()
        return f"ALTER COLUMN {name} TYPE STRING USING trim({name})"

    def convert(self):
        self.alter(self.conversion())
        self.note_version("STRING", 0)

    def check(self, counted):
        """The values are the subject of late_rows.py."""

    def kill(self):
        """Kills a conversion as soon as it has begun some files."""
        known, wanted = set(self.folder.rglob("*")), self.random.randint(1, 4)
        statement = f"ALTER TABLE {self.name} {self.conversion()} ALLOW ({ALLOW}, loses_values)"
        self.story.append(f"killed: {statement}")
        with subprocess.Popen([shell, "-w", folder, "-q", "-c", statement], stdout=subprocess.DEVNULL) as process:
            while process.poll() is None and len(set(self.folder.rglob("*")) - known) < wanted:
                pass
            process.kill()
        totals["kills"] += process.returncode < 0
        self.note_version("STRING", 0)

    def tag(self):
        self.sql(f"ALTER TABLE {self.name} CREATE OR REPLACE TAG kept")

    def compare(self, column):
        """Gives the files that have the marker."""
        query = f"SELECT file_path FROM column_residue('{self.name}', '{column}')"
        listed = {Path(row[0].removeprefix("file:")) for row in csv.reader(self.ours(query).stdout.splitlines()[1:])}
        scanned = {path: has_marker(path) for path in self.folder.rglob("*") if path.is_file()}
        wrong = [path for path, has in scanned.items() if has is not None and has != (path in listed)]
        assert not wrong, f"the scanner and column_residue disagree on {[(str(it), scanned[it]) for it in wrong]}"
        totals["files scanned"] += len(scanned)
        return {path for path in scanned if path in listed}

    def pick_branch(self):
        return self.random.choice([name for name in ["main", "audit"] if name in self.heads()])

    def run(self):
        weights = {
            self.append_late: 2, self.insert: 2, self.upsert: 1, self.update_tag: 2, self.delete: 2, self.compact: 2,
            self.stage: 1, self.roll_back: 1, self.expire: 1, self.create_branch: 1, self.tag: 1,
            self.convert: 2, self.undo: 1, self.rename: 1, self.move: 1, self.kill: 3,
        }  # fmt: skip
        self.wander(weights, 10)
        column = self.field().name()
        self.ours(f"ALTER TABLE {self.name} DROP COLUMN {column}")
        self.wander({self.compact: 1, self.expire: 1, self.tag: 1}, self.random.randint(0, 2))
        totals["files with the marker"] += len(self.compare(column))
        rows = self.sql(f"SELECT * FROM {self.name} ORDER BY ALL")

        self.alter(f"PURGE COLUMN {column}")
        self.compare(column)
        self.ours(
            f"ALTER TABLE {self.name} DROP TAG IF EXISTS kept, EXPIRE SNAPSHOTS HOLDING COLUMN {column} ALLOW ({ALLOW})"
        )
        left = self.compare(column)
        assert not left, f"{left} are left"
        assert self.sql(f"SELECT * FROM {self.name} ORDER BY ALL") == rows


run_seeds(Erasure)
