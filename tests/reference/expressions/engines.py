"""What each engine makes of expressions. A value is None, a number, a truth value, text, or a list of those."""

import datetime
import json
import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from pathlib import Path

import duckdb
import exact
from samples import COLUMN_TYPES


@dataclass(frozen=True)
class Refusal:
    message: str
    is_crash: bool = False


def canonical(kind, value):
    """A value of JSON or DuckDB's, as a column of this kind would hold it."""
    if value is None or kind in ("str", "bool"):
        return value
    if kind in ("ints", "strs"):
        return [canonical(kind[:-1], item) for item in value]
    if kind == "dbl":
        return float(value)
    if kind in ("int", "dec"):
        try:
            number = Fraction(str(value))
            return exact.integer(number) if kind == "int" else exact.decimal(number, 38, 10)
        except (ValueError, OverflowError):
            return Refusal(f"{value} does not fit")
    if kind == "bin":
        return value.lower()
    try:
        return datetime.datetime.fromisoformat(value).replace(tzinfo=None).isoformat()
    except ValueError:
        # Engines spell the years after 9999 in different ways.
        return "a far time"


def by_duckdb(cases):
    connection = duckdb.connect(config={"autoinstall_known_extensions": False})
    connection.execute("SET TimeZone = 'UTC'")
    for case in cases:
        shown = {"bin": "hex({})", "date": "CAST({} AS STRING)", "ts": "CAST({} AS STRING)"}.get(case.kind, "{}")
        columns = ", ".join(f"{sample.constant('duckdb')} AS {name}" for name, sample in case.columns.items())
        try:
            query = f"SELECT {shown.format(case.spellings['duckdb'])} FROM (SELECT {columns or 1})"
            yield canonical(case.kind, connection.execute(query).fetchone()[0])
        except duckdb.Error as error:
            yield Refusal(str(error))


def by_spark(cases):
    os.environ.update(SPARK_LOCAL_IP="127.0.0.1", TZ="UTC", AWS_EC2_METADATA_DISABLED="true")
    os.environ["PATH"] = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    from pyspark.sql import SparkSession

    settings = {
        "driver.extraJavaOptions": "-XX:TieredStopAtLevel=1 -Duser.timezone=UTC -Xlog:disable",
        "driver.host": "127.0.0.1",
        "driver.bindAddress": "127.0.0.1",
        "ui.enabled": "false",
        "sql.ansi.enabled": "true",
        "sql.legacy.timeParserPolicy": "CORRECTED",
        "sql.parser.escapedStringLiterals": "true",
        # To compile each expression would take ten times as long.
        "sql.codegen.factoryMode": "NO_CODEGEN",
        "sql.codegen.wholeStage": "false",
    }
    builder = SparkSession.builder.master("local[1]")
    for key, value in settings.items():
        builder = builder.config(f"spark.{key}", value)
    spark = builder.getOrCreate()
    spark.sparkContext.setLogLevel("OFF")
    for case in cases:
        shown = {"bin": "hex({})", "date": "CAST({} AS STRING)", "ts": "CAST({} AS STRING)"}.get(case.kind, "{}")
        values = ", ".join(sample.constant("spark") for sample in case.columns.values())
        # The optimizer works out a row of VALUES by itself, and the first row of that starts no job.
        source = f"VALUES ({values or 1}) t({', '.join(case.columns) or 'c'})"
        try:
            query = f"SELECT to_json(array({shown.format(case.spellings['spark'])})) FROM {source}"
            plan = spark._jsparkSession.sql(query).queryExecution().executedPlan()
            yield canonical(case.kind, json.loads(plan.executeCollect()[0].getString(0), parse_float=Decimal)[0])
        except Exception as error:
            yield Refusal(str(error))


class Ours:
    """The shell, on a table of one row that has the columns of some cases."""

    def __init__(self, shell, cases):
        self.shell, self.cases = shell, cases
        self.folder = tempfile.TemporaryDirectory()
        columns = {name: sample for case in cases for name, sample in case.columns.items()}
        made = self.run(
            f"CREATE TABLE t (id INT{''.join(f', {name} {sample.type}' for name, sample in columns.items())});"
            f"INSERT INTO t SELECT 1{''.join(f', {sample.constant(None)}' for sample in columns.values())}"
        )
        assert made.returncode == 0, made.stderr

    def run(self, script):
        command = [self.shell, "-q", "--format", "nd-json", "-w", self.folder.name]
        return subprocess.run(command, input=f"{script};", capture_output=True, text=True, check=False)

    def store(self, statements):
        """Runs all statements, and gives the refusal of each that fails, by its place."""
        refusals, start = {}, 0
        # A crash names no line, so each statement is followed by a query that tells how far the run got.
        script = [f"{statement}; SELECT 1 AS is_done" for statement in statements]
        while start < len(script) and (done := self.run(";\n".join(script[start:]))).returncode:
            place = start + done.stdout.count("is_done")
            is_crash = done.returncode != 1 or "panic" in done.stderr or "Internal error" in done.stderr
            refusals[place], start = Refusal(done.stderr.strip(), is_crash), place + 1
        return refusals

    def rows(self, query):
        done = self.run(query)
        assert done.returncode == 0, done.stderr
        return [json.loads(line, parse_float=Decimal) for line in done.stdout.split("\n") if line]

    def by_insert(self):
        self.run(f"CREATE TABLE u (id INT, {', '.join(f'r_{kind} {ty}' for kind, ty in COLUMN_TYPES.items())})")
        cases = dict(enumerate(self.cases))
        insert = "INSERT INTO u (id, r_{}) SELECT {}, {} FROM t"
        found = self.store([insert.format(case.kind, at, case.spellings["ours"]) for at, case in cases.items()])
        for row in self.rows("SELECT * FROM u"):
            kind = cases[row["id"]].kind
            found[row["id"]] = canonical(kind, row.get(f"r_{kind}"))
        return [found[at] for at in cases]

    def by_using(self, places):
        """The values of the cases at these places. One statement takes them all, unless it is refused."""
        cases = {at: self.cases[at] for at in places}
        steps = [f"ADD COLUMN r{at} {COLUMN_TYPES[it.kind]} USING {it.spellings['ours']}" for at, it in cases.items()]
        refusals = {}
        if steps and self.run(f"ALTER TABLE t {', '.join(steps)}").returncode:
            refusals = self.store([f"ALTER TABLE t {step}" for step in steps])
        [row] = self.rows("SELECT * FROM t")
        values = {at: canonical(case.kind, row.get(f"r{at}")) for at, case in cases.items()}
        return values | {places[place]: refusal for place, refusal in refusals.items()}
