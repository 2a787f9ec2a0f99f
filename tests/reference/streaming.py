"""Converts a column, catches up and undoes it, while a Spark stream appends and a compaction runs in a loop.

    python streaming.py SHELL http://HOST:PORT

The stream keeps its schema until it fails or is restarted. At each stage, every row must have the value it was given.
"""

import subprocess
import sys
import tempfile
import threading
import time
import uuid
from collections import Counter

import spark_lake

EVERY_FILE = "map('rewrite-all', 'true')"

shell, uri = sys.argv[1:]
namespace = f"n{uuid.uuid4().hex}"
table = f"{namespace}.events"
spark = spark_lake.start(uri, cores=2)
checkpoint = tempfile.TemporaryDirectory()
compactions = Counter()
is_over = threading.Event()


def ours(statement):
    command = [shell, "-P", f"uri={uri}", "--format", "csv", "-q", "-c", statement]
    done = subprocess.run(command, capture_output=True, text=True, check=False, env={"HOME": checkpoint.name})
    assert done.returncode == 0, f"{statement}\n{done.stderr}"
    print(statement, done.stdout, done.stderr, sep="\n", file=sys.stderr)


def count(condition="true"):
    return spark.sql(f"SELECT count(*) FROM {table} WHERE {condition}").first()[0]


def wait_until(is_met):
    deadline = time.monotonic() + 300
    while not is_met():
        assert time.monotonic() < deadline, "the stream or the compaction has stalled"
        time.sleep(1)


def start_stream(price):
    """Row n costs n cents. Gives the stream once it has committed."""
    before = count()
    rows = spark.readStream.format("rate").option("rowsPerSecond", 50).load()
    writer = rows.selectExpr("value AS id", f"{price} AS price").writeStream.format("iceberg")
    stream = writer.trigger(processingTime="2 seconds").option("checkpointLocation", checkpoint.name).toTable(table)
    wait_until(lambda: count() > before)
    return stream


def compact():
    while not is_over.wait(3):
        try:
            spark.sql(f"CALL system.rewrite_data_files(table => '{table}', options => {EVERY_FILE})").collect()
            compactions["committed"] += 1
        except Exception:
            # One that has lost its files to a rewrite fails, as it should.
            compactions["failed"] += 1


def change_beside(stream, change, price):
    """Makes the change under a running stream, lets its late rows be compacted, and restarts it with `price`."""
    ours(f"ALTER TABLE {table} {change} ALLOW (late_writers)")
    wait_until(lambda: not stream.isActive or count("price IS NULL") > 0)
    done = compactions["committed"]
    wait_until(lambda: compactions["committed"] > done + 1)
    stream.stop()
    stream = start_stream(price)
    late = count("price IS NULL")
    ours(f"ALTER TABLE {table} CATCH UP")
    wrong = count(f"price IS DISTINCT FROM {price.replace('value', 'id')}")
    assert late > 0, "no row was late"
    assert wrong == 0, f"{wrong} rows have a wrong price or none"
    print(f"{late} late rows of {count()}, none lost")
    return stream


CENTS, DOLLARS = "value", "CAST(value / 100.0 AS DECIMAL(12, 2))"
ours(f"CREATE SCHEMA {namespace}; CREATE TABLE {table} (id BIGINT, price BIGINT)")
threading.Thread(target=compact, daemon=True).start()
conversion = "ALTER COLUMN price TYPE DECIMAL(12, 2) USING price / 100.0 UNDO USING CAST(price * 100 AS BIGINT)"
stream = change_beside(start_stream(CENTS), conversion, DOLLARS)
change_beside(stream, "DROP COLUMN price, RESTORE COLUMN price", CENTS).stop()
is_over.set()
rows, ids, last = spark.sql(f"SELECT count(*), count(DISTINCT id), max(id) FROM {table}").first()
assert rows == ids == last + 1, f"{rows} rows have {ids} IDs up to {last}"
print(f"{rows} rows, compactions: {dict(compactions)}")
spark.stop()
