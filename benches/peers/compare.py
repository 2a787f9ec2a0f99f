"""Times us beside Iceberg Java, PyIceberg and iceberg-evolve, checks every result, and prints Markdown.

    python benches/peers/compare.py [java] [peers] [growth] [check]

Needs Java 17 and the packages of tests/reference/requirements.txt. Builds in the release profile.
"""

import json
import os
import subprocess
import sys
import sysconfig
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import median

import tables
from slow_catalog import slow_catalog
from tables import Json, Shape

HERE = Path(__file__).parent.resolve()
PACKAGES = Path(sysconfig.get_path("purelib"))
PYTHON_TOOLS = ["PyIceberg", "iceberg-evolve"]
Command = Sequence[str | Path]


def output(command: Command) -> str:
    result = subprocess.run(command, capture_output=True, text=True)
    if result.returncode != 0:
        raise SystemExit(f"{command[0]} failed:\n{result.stderr}")
    return result.stdout


def milliseconds(work: Callable[..., object], *arguments: object) -> float:
    started = time.perf_counter()
    work(*arguments)
    return (time.perf_counter() - started) * 1000


def build() -> dict[str, Path]:
    build = ["cargo", "bench", "--manifest-path", HERE / "../../Cargo.toml", "--bench", "timer", "--no-run"]
    build += ["--features", "cluster"]
    messages = map(json.loads, output([*build, "--message-format", "json"]).splitlines())
    return {each["target"]["name"]: Path(each["executable"]) for each in messages if each.get("executable")}


class Case:
    """One table and one change, in a folder of their own."""

    def __init__(self, shape: Shape, change: Callable[[list[Json]], list[Json]] = tables.ten_changes) -> None:
        self.scratch = tempfile.TemporaryDirectory()
        self.shape, self.folder = shape, Path(self.scratch.name)
        self.metadata, self.wanted = shape.metadata(SHELL, self.folder), change(tables.fields(shape.columns))
        self.change = f"EVOLVE TO {tables.column_list(self.wanted)} ALLOW (drop_column)"
        (self.folder / "change.sql").write_text(self.change)
        (self.folder / "target.json").write_text(json.dumps({"type": "struct", "schema-id": 0, "fields": self.wanted}))

    def copies(self, tool: str, count: int) -> list[str]:
        names = tables.write_copies(self.metadata, self.folder, count)
        if tool in PYTHON_TOOLS:
            output([sys.executable, HERE / "timer.py", "register", self.folder, *names])
        os.sync()
        return names

    def timer(self, tool: str) -> Command:
        if tool == "ours":
            return [PROGRAMS["timer"], self.folder, self.folder / "change.sql"]
        if tool == "Java":
            iceberg = next(PACKAGES.glob("snowpark_connect_deps_iceberg/jars/iceberg-spark-runtime-3.5_2.12-*.jar"))
            classes = f"{self.folder}:{iceberg}:{PACKAGES}/pyspark/jars/*"
            output(["javac", "-proc:none", "-cp", classes, "-d", self.folder, HERE / "Timer.java"])
            return ["java", "-cp", classes, "Timer", self.folder]
        return [sys.executable, HERE / "timer.py", tool.lower(), self.folder]

    def check(self, names: list[str]) -> None:
        for name in names:
            tables.check(self.folder / "db" / name, self.wanted, self.shape.snapshots)

    def warm(self, tool: str, warm_ups: int, runs: int) -> float:
        names = self.copies(tool, warm_ups + runs)
        times = [float(line) for line in output([*self.timer(tool), *names]).split()[-runs:]]
        self.check(names)
        return median(times)

    def in_a_script(self, count: int) -> float:
        """The shell's time for one of many statements, with its share of the start, and its plan printed."""
        names, script = self.copies("ours", count), self.folder / "many.sql"
        script.write_text("".join(f"ALTER TABLE db.{name} {self.change};\n" for name in names))
        time = milliseconds(output, [SHELL, "-w", self.folder, "-f", script])
        self.check(names)
        return time / count

    def cold(self, tool: str) -> float:
        names, timer = self.copies(tool, 5), self.timer(tool)
        commands = [self.shell(name) if tool == "ours" else [*timer, name] for name in names]
        times = [milliseconds(output, command) for command in commands]
        self.check(names)
        return median(times)

    def shell(self, name: str) -> Command:
        script = self.folder / f"{name}.sql"
        script.write_text(f"ALTER TABLE db.{name} {self.change}")
        return [SHELL, "-w", self.folder, "--format", "csv", "-f", script]

    def files(self, count: int) -> list[Path]:
        return [self.folder / "db" / name / "metadata/v1.metadata.json" for name in self.copies("ours", count)]


def copy_and_sync(file: Path) -> None:
    with file.with_name("copy").open("wb") as copy:
        copy.write(file.read_bytes())
        copy.flush()
        os.fsync(copy.fileno())


def peak_megabytes(command: Command) -> float:
    """A child's peak starts at its parent's, so it needs a smaller parent than this process."""
    parent = "import os, subprocess, sys; child = subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL);"
    parent += "_, status, usage = os.wait4(child.pid, 0); print(usage.ru_maxrss); sys.exit(status != 0)"
    return int(output([sys.executable, "-S", "-c", parent, *command])) * 1024 / 1e6


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def header(*cells: str) -> None:
    print()
    row(*cells)
    row(*["---"] * len(cells))


SHAPES = [(Shape(1_000), 150), (Shape(10_000), 40), (Shape(200, 100, 10_000), 25)]


def java() -> None:
    header("table", "copy and sync", "Java", "ours", "ours, in a script")
    for shape, warm_ups in SHAPES:
        case = Case(shape)
        floor = median(milliseconds(copy_and_sync, file) for file in case.files(15))
        # In turns, so that a slow spell of the machine is not one tool's alone.
        rounds = [
            (case.warm("Java", warm_ups, 15), case.warm("ours", warm_ups, 15), case.in_a_script(warm_ups))
            for _ in range(3)
        ]
        theirs, *ours = map(median, zip(*rounds, strict=True))
        row(shape, f"{floor:.1f}", f"{theirs:.0f}", *(f"{time:.1f} ({theirs / time:.1f}x)" for time in ours))


def peers() -> None:
    def report(title: object, ours: float, *others: float) -> None:
        row(title, f"{ours:.1f}", *(f"{time:,.0f} ({time / ours:.0f}x)" for time in others))

    header("table", "ours", *PYTHON_TOOLS)
    for shape, warm_ups in SHAPES:
        case = Case(shape)
        report(shape, case.warm("ours", warm_ups, 15), *(case.warm(tool, 1, 1) for tool in PYTHON_TOOLS))
    header("table", "ours", "Java", *PYTHON_TOOLS)
    report("100 columns, whole process", *map(Case(Shape(100)).cold, ["ours", "Java", *PYTHON_TOOLS]))


def growth() -> None:
    idle = peak_megabytes([SHELL, "-c", "SELECT 1"])
    header("table", "change", "ms", "peak MB")
    changes = [tables.ten_changes, tables.all_renamed, tables.reversed_order]
    cases = [(Shape(columns), change) for change in changes for columns in (10_000, 100_000)]
    for shape, change in cases + [(Shape(200, 100, count), tables.ten_changes) for count in (10_000, 100_000)]:
        case = Case(shape, change)
        (file,) = case.files(1)
        peak = peak_megabytes(case.shell(file.parents[1].name))
        case.check([file.parents[1].name])
        row(shape, change.__name__.replace("_", " "), f"{case.warm('ours', 1, 5):.0f}", f"{peak:.0f}")
    print(f"\nThe idle shell peaks at {idle:.0f} MB.")


def check() -> None:
    case = Case(Shape(20))
    script, columns = case.folder / "schema.sql", tables.column_list(tables.fields(20))
    script.write_text("".join(f"CREATE OR EVOLVE TABLE db.t{index} {columns};\n" for index in range(1000)))
    location = f"{case.metadata['location']}/metadata/v1.metadata.json"
    table = json.dumps({"metadata-location": location, "metadata": case.metadata})
    with slow_catalog(lambda path: table if "/tables/" in path else '{"defaults": {}, "overrides": {}}') as uri:
        command = [SHELL, "-P", f"uri={uri}", "-P", "token=dummy", "--check", "-f", script]
        time = median(milliseconds(output, command) for _ in range(3))
    print(f"\n--check of 1,000 tables, at 20 ms a request: {time / 1000:.2f} s.")


if __name__ == "__main__":
    PROGRAMS = build()
    SHELL = PROGRAMS["datafusion-evolve"]
    for part in (java, peers, growth, check):
        if part.__name__ in sys.argv or len(sys.argv) == 1:
            part()
