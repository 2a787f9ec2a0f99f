"""Random histories of a table, by us, Spark and Iceberg Java. The scripts that use it take the arguments

    SHELL FOLDER FIRST_SEED END_SEED

and print the story of each seed that fails, and then their totals as JSON.

A row's value is a number. Each conversion adds 1000 to what is stored, so a value shows which it has been through.
"""

import json
import random
import re
import shutil
import subprocess
import sys
import uuid
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import spark_lake

TAGS = ["a", "b", "c"]
ALLOW = "drop_column, breaks_readers, deletes_files, bypasses_using"

shell, folder = sys.argv[1], Path(sys.argv[2]).absolute()
spark = spark_lake.start(str(folder))
jvm = spark._jvm
java = jvm.org.apache.iceberg
totals = Counter(failed=0)


@dataclass(frozen=True)
class Version:
    """What one field ID stores for a value."""

    schema_id: int
    type: str
    offset: int

    def stored(self, value):
        if value is None:
            return None
        return f"0{value + self.offset}" if self.type == "STRING" else value + self.offset

    def literal(self, value):
        return f"CAST({'NULL' if value is None else repr(self.stored(value))} AS {self.type})"


class History:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.name = f"default.t{seed}"
        self.folder = folder / "default" / f"t{seed}"
        self.story = []
        self.format = self.random.choice([2, 2, 3])
        self.has_key = self.random.random() < 0.35
        self.has_duplicates = not self.has_key and self.random.random() < 0.4
        self.is_partitioned = self.random.random() < 0.3
        self.has_expired = False
        self.was_told_of_expiry = False
        # The (id, value) of the rows whose loss has been consented to.
        self.forgiven = set()
        self.last_id = 0
        # The rows, as (id, tag, value), that each snapshot should have.
        self.rows_at = {}
        self.staged = []
        self.versions = {}
        self.schemas = []

    def create(self):
        properties = {"format-version": self.format}
        for kind in ["delete", "update", "merge"]:
            properties[f"write.{kind}.mode"] = self.random.choice(["copy-on-write", "merge-on-read"])
        if self.random.random() < 0.3:
            properties["write.metadata.metrics.default"] = "none"
        listed = ", ".join(f"'{key}' = '{value}'" for key, value in properties.items())
        columns = "id INT NOT NULL, tag STRING, qty STRING" + (", PRIMARY KEY (id)" if self.has_key else "")
        partitioning = "PARTITIONED BY (bucket(2, id))" if self.is_partitioned else ""
        self.ours(f"CREATE TABLE {self.name} ({columns}) {partitioning} TBLPROPERTIES ({listed})")
        self.table = java.spark.Spark3Util.loadIcebergTable(spark._jsparkSession, self.name)
        self.note_version("STRING", 0)
        self.insert()

    def wander(self, weights, steps):
        for action in self.random.choices(list(weights), list(weights.values()), k=steps):
            action()

    # The table and the model.

    def field(self, schema=None):
        return next(it for it in (schema or self.table.schema()).columns() if it.fieldId() > 2)

    def version(self, schema=None):
        return self.versions[self.field(schema).fieldId()]

    def note_version(self, type, offset):
        self.table.refresh()
        self.versions[self.field().fieldId()] = Version(self.table.schema().schemaId(), type, offset)
        self.schemas.append(self.table.schema())

    def heads(self):
        self.table.refresh()
        return {name: ref.snapshotId() for name, ref in self.table.refs().items()}

    def pick_branch(self):
        return self.random.choice(["main", *sorted(self.heads())])

    def rows(self, branch):
        return self.rows_at.get(self.heads().get(branch), [])

    def all_rows(self):
        return {branch: self.rows(branch) for branch in self.heads()}

    def expect(self, branch, rows):
        self.rows_at[self.heads()[branch]] = rows

    def new_rows(self):
        rows = []
        for _ in range(self.random.randint(1, 4)):
            self.last_id += 1
            tag = self.random.choice(TAGS)
            copies = self.random.randint(1, 3) if self.has_duplicates else 1
            rows += [(self.last_id, tag, self.new_value()) for _ in range(copies)]
        return rows

    def new_value(self):
        return None if self.random.random() < 0.15 else self.random.randrange(1000)

    def pick_id(self):
        """Mostly a recent one, since those are late."""
        return max(1, self.last_id - int(self.random.expovariate(0.25)))

    # Spark, and writers that use Iceberg Java's API as Flink does.

    def sql(self, statement):
        self.story.append(f"spark: {statement}")
        return spark.sql(statement).collect()

    def change(self, statement, new_rows):
        branch = self.pick_branch() if self.rows_at else "main"
        rows = new_rows(self.rows(branch))
        self.sql(statement.replace("@", self.name if branch == "main" else f"{self.name}.branch_{branch}"))
        self.expect(branch, rows)

    def insert(self):
        new = self.new_rows()
        values = ", ".join(f"({id}, '{tag}', {self.version().literal(value)})" for id, tag, value in new)
        self.change(f"INSERT INTO @ VALUES {values}", lambda rows: rows + new)

    def update_tag(self):
        id, tag = self.pick_id(), self.random.choice(TAGS)
        statement = f"UPDATE @ SET tag = '{tag}' WHERE id IN ({id}, {id - 1})"
        self.change(statement, lambda rows: [(i, tag if i in (id, id - 1) else t, v) for i, t, v in rows])

    def update_value(self):
        id, value = self.pick_id(), self.random.randrange(1000)
        statement = f"UPDATE @ SET {self.field().name()} = {self.version().literal(value)} WHERE id = {id}"
        self.change(statement, lambda rows: [(i, t, value if i == id else v) for i, t, v in rows])

    def delete(self):
        id = self.pick_id()
        self.change(f"DELETE FROM @ WHERE id = {id}", lambda rows: [row for row in rows if row[0] != id])

    def merge(self):
        changed = self.pick_id()
        deleted, value = changed - 1, self.new_value()
        self.last_id += 1
        ids = (deleted, changed, self.last_id)

        def merged(rows):
            inserted = [(id, "n", value) for id in ids[2:]]
            return [(i, "m" if i == changed else t, v) for i, t, v in rows if i != deleted] + inserted

        self.change(
            f"MERGE INTO @ t USING (SELECT explode(array{ids}) AS id) s ON t.id = s.id "
            f"WHEN MATCHED AND s.id = {deleted} THEN DELETE WHEN MATCHED THEN UPDATE SET tag = 'm' "
            f"WHEN NOT MATCHED AND s.id = {self.last_id} THEN INSERT (id, tag, {self.field().name()}) "
            f"VALUES (s.id, 'n', {self.version().literal(value)})",
            merged,
        )

    def compact(self):
        rows = self.rows("main")
        size = ", 'max-file-group-size-bytes', '2500'" if self.random.random() < 0.3 else ""
        order = ", strategy => 'sort', sort_order => 'tag, id DESC'" if self.random.random() < 0.3 else ""
        options = f"map('rewrite-all', 'true'{size})"
        self.sql(f"CALL system.rewrite_data_files(table => '{self.name}', options => {options}{order})")
        self.expect("main", rows)
        totals["compactions"] += 1

    def write(self, schema, rows, deletes=False):
        """A file for each partition of the rows: data, or equality deletes by `id`."""
        spec, version = self.table.spec(), self.version(schema)
        key = schema.select(["id"])
        key_ids = spark._sc._gateway.new_array(jvm.int, 1)
        key_ids[0] = 1
        factory = java.data.GenericAppenderFactory(schema, spec, key_ids, key, None).setAll(self.table.properties())
        writers = {}
        for id, tag, value in rows:
            record = java.data.GenericRecord.create(key if deletes else schema)
            record.set(0, id)
            if not deletes:
                record.set(1, tag)
                record.set(2, version.stored(value))
            partition = java.PartitionKey(spec, key)
            partition.partition(record)
            if partition.toPath() not in writers:
                path = f"{self.table.location()}/data/{uuid.uuid4()}.parquet"
                output = self.table.encryption().encrypt(self.table.io().newOutputFile(path))
                start = factory.newEqDeleteWriter if deletes else factory.newDataWriter
                writers[partition.toPath()] = start(output, java.FileFormat.PARQUET, partition)
            writers[partition.toPath()].write(record)
        for writer in writers.values():
            writer.close()
        return [writer.toDeleteFile() if deletes else writer.toDataFile() for writer in writers.values()]

    def pick_schema(self, rows, verb):
        """Mostly one that the table no longer has."""
        old = [schema for schema in self.schemas if self.field(schema).fieldId() != self.field().fieldId()]
        schema = self.random.choice(old if old and self.random.random() < 0.85 else self.schemas)
        self.story.append(f"java: {verb} {rows} with the field {self.field(schema).fieldId()}")
        totals["late rows"] += len(rows) * (schema in old)
        return schema

    def append_late(self):
        branch, new = self.pick_branch(), self.new_rows()
        rows, append = self.rows(branch), self.table.newAppend().toBranch(branch)
        for file in self.write(self.pick_schema(new, f"append to {branch}"), new):
            append.appendFile(file)
        append.commit()
        self.expect(branch, rows + new)

    def upsert(self):
        branch, new = self.pick_branch(), [(self.pick_id(), self.random.choice(TAGS), self.new_value())]
        rows, delta = self.rows(branch), self.table.newRowDelta().toBranch(branch)
        schema = self.pick_schema(new, f"upsert on {branch}")
        delta.addDeletes(*self.write(schema, new, deletes=True)).addRows(*self.write(schema, new)).commit()
        self.expect(branch, [row for row in rows if row[0] != new[0][0]] + new)

    def stage(self):
        new, append = self.new_rows(), self.table.newAppend().set("wap.id", uuid.uuid4().hex).stageOnly()
        for file in self.write(self.pick_schema(new, "stage"), new):
            append.appendFile(file)
        append.commit()
        self.staged.append((max(self.table.snapshots(), key=lambda it: it.sequenceNumber()).snapshotId(), new))

    def publish(self):
        if self.staged:
            (snapshot_id, new), rows = self.staged.pop(), self.rows("main")
            if self.table.snapshot(snapshot_id):
                self.sql(f"CALL system.cherrypick_snapshot('{self.name}', {snapshot_id})")
                self.expect("main", rows + new)

    def import_file(self):
        if self.is_partitioned:
            return
        rows, new, version = self.rows("main"), self.new_rows(), self.version()
        ids, tags, values = zip(*new, strict=True)
        stored = pa.array(map(version.stored, values), pa.string() if version.type == "STRING" else pa.int32())
        place = folder / "imports" / uuid.uuid4().hex
        place.mkdir(parents=True)
        columns = {"id": pa.array(ids, pa.int32()), "tag": tags, self.field().name(): stored}
        pq.write_table(pa.table(columns), place / "rows.parquet")
        self.story.append(f"import {new}")
        self.sql(f"CALL system.add_files('{self.name}', '`parquet`.`{place}`')")
        self.expect("main", rows + new)

    def roll_back(self):
        ancestors = java.util.SnapshotUtil.currentAncestorIds(self.table)
        known = [id for id in list(ancestors)[1:4] if id in self.rows_at and self.table.snapshot(id)]
        if known:
            self.sql(f"CALL system.rollback_to_snapshot('{self.name}', {self.random.choice(known)})")
            self.story.append(f"back at {self.rows('main')}")

    def expire(self):
        kept, cleans = self.random.randint(1, 5), self.random.random() < 0.3
        self.story.append(f"java: expire all but {kept}, cleaning metadata: {cleans}")
        expiry = self.table.expireSnapshots().expireOlderThan(2**60).retainLast(kept)
        expiry.cleanExpiredMetadata(cleans).commit()
        self.has_expired = True

    def create_branch(self):
        self.sql(f"ALTER TABLE {self.name} CREATE BRANCH IF NOT EXISTS audit")

    # Our statements.

    def ours(self, statement, may_fail=False):
        self.story.append(f"ours: {statement}")
        command = [shell, "-w", folder, "--format", "csv", "-q", "-c", statement]
        done = subprocess.run(command, capture_output=True, text=True, check=False, env={"HOME": folder})
        self.story.append(f"  {done.stdout}{done.stderr}".rstrip())
        assert done.returncode == 0 or (may_fail and "loses_values" in done.stderr), "the statement failed"
        self.was_told_of_expiry |= "Expired snapshots hide" in done.stderr
        return done

    def alter(self, change):
        """Runs it, with consent to a loss only if it asks. Gives the count."""
        expected = self.all_rows()
        done = self.ours(f"ALTER TABLE {self.name} {change} ALLOW ({ALLOW})", may_fail=True)
        counted = sum(map(int, re.findall(r"(?:at most|NULL in|Turns) (\d+) (?:late|row|value\S* into)", done.stderr)))
        if done.returncode:
            done = self.ours(f"ALTER TABLE {self.name} {change} ALLOW ({ALLOW}, loses_values)")
        totals["recovered"] += sum(map(int, re.findall(r"Recovers (\d+)", done.stdout)))
        self.table.refresh()
        for branch, rows in expected.items():
            self.expect(branch, rows)
        return counted

    def check(self, counted):
        offset, losses = self.version().offset, Counter()
        for branch, head in self.heads().items():
            found = spark.sql(f"SELECT * FROM {self.name} VERSION AS OF '{branch}'").collect()
            found = [(id, tag, None if stored is None else int(stored) - offset) for id, tag, stored in found]
            missing, extra = Counter(self.rows_at[head]) - Counter(found), Counter(found) - Counter(self.rows_at[head])
            nulled = Counter((id, tag, None) for id, tag, _ in missing.elements())
            assert extra == nulled, f"{branch} has {extra} for {missing}"
            losses |= Counter((id, value) for id, _, value in missing.elements() if (id, value) not in self.forgiven)
            totals["values checked"] += len(found)
        lost = losses.total()
        is_excused = self.has_expired and self.was_told_of_expiry
        assert lost <= counted or is_excused, f"{losses} are lost, and {counted} were counted"
        totals["counted"] += counted
        totals["lost and counted" if lost <= counted else "lost to expiry"] += lost
        self.forgiven |= set(losses)

    def catch_up(self):
        self.check(self.alter("CATCH UP"))

    def convert(self):
        name, old = self.field().name(), self.version()
        type = self.random.choice(["INT", "STRING"])
        using = f"CAST(CAST({name} AS INT) + 1000 AS {type})"
        undo = f"UNDO USING CAST(CAST({name} AS INT) - 1000 AS {old.type})" if self.random.random() < 0.85 else ""
        counted = self.alter(f"ALTER COLUMN {name} TYPE {type} USING {using} {undo}")
        self.note_version(type, old.offset + 1000)
        self.check(counted)

    def undo(self):
        """Goes to any field that the column has been, so also forward again."""
        self.table.refresh()
        others = [it for id, it in self.versions.items() if id != self.field().fieldId()]
        if others := [it for it in others if it.schema_id in self.table.schemas()]:
            self.check(self.alter(f"EVOLVE TO SCHEMA ID {self.random.choice(others).schema_id}"))
            totals["undos"] += 1

    def move(self):
        order = self.random.choice(["id", "tag DESC"])
        self.check(self.alter(f"WRITE ORDERED BY {order}, REWRITE DATA"))

    def expire_by_us(self):
        expire = f"ALTER TABLE {self.name} EXPIRE SNAPSHOTS OLDER THAN now() ALLOW ({ALLOW})"
        expected = self.all_rows()
        if self.ours(expire, may_fail=True).returncode:
            self.catch_up()
            expected = self.all_rows()
            self.ours(expire)
        for branch, rows in expected.items():
            self.expect(branch, rows)

    def rename(self):
        self.ours(f"ALTER TABLE {self.name} RENAME COLUMN {self.field().name()} TO q{len(self.story)}")
        self.table.refresh()
        self.schemas.append(self.table.schema())

    def drop_and_restore(self):
        name, rows = self.field().name(), self.rows("main")
        self.last_id += 1
        self.ours(f"ALTER TABLE {self.name} DROP COLUMN {name}")
        self.sql(f"INSERT INTO {self.name} VALUES ({self.last_id}, 'd')")
        self.expect("main", [*rows, (self.last_id, "d", None)])
        if counted := self.alter(f"RESTORE COLUMN {name}"):
            self.check(counted + self.alter("CATCH UP"))


def run_seeds(kind):
    for seed in range(int(sys.argv[3]), int(sys.argv[4])):
        history = kind(seed)
        try:
            history.create()
            history.run()
            shutil.rmtree(history.folder)
        except Exception as error:
            totals["failed"] += 1
            print(f"seed {seed}: {error!r:.1500}", *history.story, sep="\n  ", flush=True)
        totals["seeds"] += 1
    print(json.dumps(totals))
    spark.stop()
