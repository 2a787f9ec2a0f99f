"""The table of the benchmarks that change data, and what every one of them does with it."""

import csv
import os
import shutil
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from compare import HERE, Command, output, peak_megabytes

ROWS, FILES, RUNS = 8_000_000, 8, 5
# In turn for each column after the first two. `{h}` is a number that looks random.
KINDS = [
    ("count", "CAST({h} % 1000 AS INT)"),
    ("label", "'label-' || ({h} % 50)"),
    ("price", "CAST({h} % 100000 / 100.0 AS DECIMAL(12, 2))"),
    ("seen", "to_timestamp_micros(1700000000000000 + value * 1000000 + {h} % 1000)"),
    ("score", "{h} / 7.0"),
    ("flag", "{h} % 3 = 0"),
    ("token", "'t' || to_hex({h})"),
]


@dataclass(frozen=True)
class Conversion:
    """What the text column `qty` holds, and what it becomes."""

    type: str
    arrow_type: str
    value: str
    # A whole number for a value of the type, to sum up.
    number: str = "{}"

    @property
    def sql(self) -> str:
        return f"ALTER TABLE db.t ALTER COLUMN qty TYPE {self.type} USING CAST(qty AS {self.type})"

    @property
    def checksum(self) -> str:
        number = self.number.format(f"CAST(qty AS {self.type})")
        return f"SELECT count(*), sum({number} * (id % 7)), max(label0) FROM db.t"


NOISE = "(value * 48271 % 2147483647)"
TO_INTEGER = Conversion("INT", "Int32", f"{NOISE} % 100000")
TO_DECIMAL = Conversion("DECIMAL(12, 2)", "Decimal128(12, 2)", f"CAST({NOISE} % 10000000 / 100.0 AS DECIMAL(12, 2))")
TO_TIMESTAMP = Conversion(
    "TIMESTAMP", "Timestamp(µs)", f"to_timestamp_seconds(1700000000 + {NOISE} % 30000000)", "unix_seconds({})"
)


def query(rows: range, columns: int = 16, conversion: Conversion = TO_INTEGER) -> str:
    def column(index: int) -> str:
        name, expression = KINDS[index % len(KINDS)]
        noise = f"((value * {48271 + 2 * index} % 2147483647) * (value % 1000003) % 2147483647)"
        return f"{expression.format(h=noise)} AS {name}{index // len(KINDS)}"

    first = f"value AS id, CAST({conversion.value} AS STRING) AS qty"
    return f"SELECT {first}, {', '.join(map(column, range(columns - 2)))} FROM range({rows.start}, {rows.stop})"


def seconds(work: Callable[[], object]) -> float:
    os.sync()
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def in_turns(*contenders: Callable[[], float], runs: int = RUNS) -> list[float]:
    return list(map(median, zip(*([each() for each in contenders] for _ in range(runs)), strict=True)))


def run_parts(*parts: Callable[[], None]) -> None:
    """Runs those that the command line names after the shell, or all."""
    for part in parts:
        if part.__name__ in sys.argv or len(sys.argv) == 2:
            part()


class Table:
    """`db.t`, in a warehouse of its own."""

    def __init__(
        self,
        rows: int = ROWS,
        files: int = FILES,
        columns: int = 16,
        s3: bool = False,
        conversion: Conversion = TO_INTEGER,
        properties: dict[str, object] | None = None,
    ) -> None:
        self.scratch = tempfile.TemporaryDirectory()
        self.folder, self.conversion = Path(self.scratch.name), conversion
        self.shell = Path(sys.argv[1]).resolve()
        self.endpoint = os.environ["EVOLVE_TEST_S3"] if s3 else None
        properties = {"format-version": 2} | (properties or {})
        if s3:
            properties["write.data.path"] = f"s3://lake/{self.folder.name}"
        listed = ", ".join(f"'{key}' = '{value}'" for key, value in properties.items())
        step = rows // files
        parts = [query(range(start, start + step), columns, conversion) for start in range(0, rows, step)]
        self.sql(f"CREATE SCHEMA db; CREATE TABLE db.t TBLPROPERTIES ({listed}) AS {parts[0]}")
        for part in parts[1:]:
            self.sql(f"INSERT INTO db.t {part}")

    def command(self, sql: str, *flags: str) -> Command:
        keys = {"endpoint": self.endpoint, "access-key-id": "dummy", "secret-access-key": "dummy-secret"}
        store = [f"-Ps3.{key}={value}" for key, value in (keys | {"region": "us-east-1"}).items() if self.endpoint]
        return [self.shell, "-w", self.folder, *store, *flags, "-q", "--format", "csv", "-c", sql]

    def sql(self, sql: str, *flags: str) -> list[list[str]]:
        return list(csv.reader(output(self.command(sql, *flags)).splitlines()))[1:]

    def seconds_and_peak(self, sql: str, *flags: str) -> tuple[float, float]:
        peaks = []
        return seconds(lambda: peaks.append(peak_megabytes(self.command(sql, *flags)))), peaks[0]

    def files_and_bytes(self) -> tuple[int, int]:
        ((files, size),) = self.sql('SELECT count(*), sum(file_size_in_bytes) FROM db."t$files" WHERE content = 0')
        return int(files), int(size)

    def size(self) -> str:
        files, size = self.files_and_bytes()
        return f"{size / 1e6:,.0f} MB in {files} files"

    def data_files(self) -> list[Path]:
        paths = self.sql('SELECT file_path FROM db."t$files" WHERE content = 0 ORDER BY 1')
        return [Path(path.removeprefix("file://")) for (path,) in paths]

    @contextmanager
    def changed(self) -> Iterator[None]:
        """Checks that the block leaves the rows as they were, and then puts the table back."""
        metadata, before = self.folder / "db/t/metadata", set(self.folder.glob("db/t/data/**/*"))
        expected, saved = self.sql(self.conversion.checksum), shutil.copytree(metadata, self.folder / "saved")
        yield
        assert self.sql(self.conversion.checksum) == expected
        shutil.rmtree(metadata)
        saved.rename(metadata)
        for file in filter(Path.is_file, set(self.folder.glob("db/t/data/**/*")) - before):
            file.unlink()

    @contextmanager
    def converted(self) -> Iterator[None]:
        with self.changed():
            yield
            assert self.sql("SELECT arrow_typeof(qty) FROM db.t LIMIT 1") == [[self.conversion.arrow_type]]

    def convert(self, *flags: str) -> float:
        with self.converted():
            return seconds(lambda: self.sql(self.conversion.sql, *flags))

    def spark(self, *statements: str) -> list[float]:
        timer: list[str | Path] = [sys.executable, HERE / "spark_timer.py", self.folder, *statements]
        return [float(line) for line in output(timer).split()]
