"""Converts JSON text to a VARIANT and to a struct, and fails unless Iceberg Java reads the same values back.

python json_columns.py SHELL FOLDER
"""

import json
import subprocess
import sys
from decimal import Decimal
from pathlib import Path

import spark_lake

DOCUMENTS = [
    *("true", "false", "null", "0", "-128", "128", "-32769", "2147483648", "-9223372036854775808"),
    *("9223372036854775808", "2.50", "-0.001", "1234567890.123456789", "1" + "0" * 37, "1.5e300"),
    *('""', json.dumps("é😀\n\"'"), json.dumps("x" * 63), json.dumps("x" * 64), "[]", "{}"),
    '{"b": [1, 2.50, null, {"": "empty key"}], "a": null, "é": {"b": {"a": [[], {}]}}}',
    json.dumps(list(range(300))),
    json.dumps({f"key{299 - number}": "v" * number for number in range(300)}),
]
STRUCT = "STRUCT<lang STRING, rate DECIMAL(20, 18), seen ARRAY<BIGINT>, counts MAP<STRING, INT>>"
PREFERENCES = [
    '{"lang": "nb", "rate": 1.100000000000000001, "seen": [9007199254740993, null], "counts": {"a": 1}}',
    '{"lang": null, "rate": 0, "seen": [], "counts": {}}',
    '{"counts": null, "seen": null, "rate": -99.5, "lang": "\\u00e9"}',
]

shell, folder = sys.argv[1:]
subprocess.run(["javac", "-d", f"{folder}/classes", Path(__file__).with_name("Streams.java")], check=True)
spark = spark_lake.start(folder, classes=[f"{folder}/classes"])
java = spark._jvm.org.apache.iceberg


def convert(table, texts, type):
    rows = ", ".join(f"({id}, '{text}')" for id, text in enumerate(text.replace("'", "''") for text in texts))
    script = f"""CREATE TABLE {table} (id INT, doc STRING) TBLPROPERTIES ('format-version' = '3');
        INSERT INTO {table} VALUES {rows}; ALTER TABLE {table} ALTER COLUMN doc TYPE {type} USING doc;"""
    subprocess.run([shell, "-q", "-w", folder], input=script, text=True, stdout=subprocess.DEVNULL, check=True)
    return [json.loads(text, parse_float=Decimal) for text in texts]


def plain(value):
    kind = value.type().name()
    if kind == "OBJECT":
        names = spark._jvm.org.apache.commons.collections.IteratorUtils.toList(value.fieldNames().iterator())
        return {name: plain(value.get(name)) for name in names}
    if kind == "ARRAY":
        return [plain(value.get(index)) for index in range(value.numElements())]
    return Decimal(repr(value.get())) if kind == "DOUBLE" else value.get()


expected = convert("variants", DOCUMENTS, "VARIANT")
# Spark 3.5 has no such type.
table = java.hadoop.HadoopTables().load(f"{folder}/default/variants")
records = java.data.IcebergGenerics.read(table).build().iterator()
for wanted in expected:
    variant = records.next().getField("doc")
    found = variant and plain(variant.value())
    assert (found, isinstance(found, bool)) == (wanted, isinstance(wanted, bool)), (found, wanted)
assert not records.hasNext()

expected = convert("structs", PREFERENCES, STRUCT)
found = [row.asDict(recursive=True)["doc"] for row in spark.sql("SELECT * FROM default.structs ORDER BY id").collect()]
assert found == expected, found
print(len(DOCUMENTS) + len(PREFERENCES), "values are equal")
spark.stop()
