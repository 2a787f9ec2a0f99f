"""Spark's side of the benchmarks: runs statements on all cores, and prints the seconds that each took.

spark_timer.py WAREHOUSE STATEMENT..

Spark has no SQL that writes equality deletes, so `EQUALITY DELETE STEP END` takes every STEP-th id below END from db.t.
"""

import os
import sys
import time
from pathlib import Path
from typing import Any

import pyarrow
import pyarrow.parquet
import snowpark_connect_deps_iceberg as iceberg
from pyspark.sql import SparkSession


def delete_by_equality(spark: Any, step: int, end: int) -> None:
    java = spark._jvm.org.apache.iceberg
    table = java.spark.Spark3Util.loadIcebergTable(spark._jsparkSession, "db.t")
    key = table.schema().select(["id"])
    path = f"{table.location()}/data/keys-deletes.parquet"
    field = pyarrow.field("id", pyarrow.int64(), metadata={"PARQUET:field_id": str(key.findField("id").fieldId())})
    ids = range(0, end, step)
    pyarrow.parquet.write_table(pyarrow.table([ids], pyarrow.schema([field])), path.removeprefix("file://"))
    key_ids = spark._sc._gateway.new_array(spark._jvm.int, 1)
    key_ids[0] = key.findField("id").fieldId()
    builder = java.FileMetadata.deleteFileBuilder(table.spec()).ofEqualityDeletes(key_ids)
    file = builder.withInputFile(table.io().newInputFile(path)).withRecordCount(len(ids)).build()
    table.newRowDelta().addDeletes(file).commit()


def main(warehouse: str, *statements: str) -> None:
    os.environ.update(SPARK_LOCAL_IP="127.0.0.1", AWS_EC2_METADATA_DISABLED="true", PYSPARK_PYTHON=sys.executable)
    os.environ["PATH"] = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    settings = {
        "driver.extraClassPath": next(Path(iceberg.__file__).parent.glob("jars/iceberg-spark-runtime-3.5_2.12-*.jar")),
        "driver.memory": "6g",
        "driver.host": "127.0.0.1",
        "driver.bindAddress": "127.0.0.1",
        "ui.enabled": "false",
        "ui.showConsoleProgress": "false",
        "sql.extensions": "org.apache.iceberg.spark.extensions.IcebergSparkSessionExtensions",
        "sql.defaultCatalog": "lake",
        "sql.catalog.lake": "org.apache.iceberg.spark.SparkCatalog",
        "sql.catalog.lake.type": "hadoop",
        "sql.catalog.lake.warehouse": Path(warehouse).as_uri(),
    }
    builder = SparkSession.builder.master("local[*]")
    spark = builder.config(map={f"spark.{key}": str(value) for key, value in settings.items()}).getOrCreate()
    spark.sparkContext.setLogLevel("OFF")
    for statement in statements:
        started = time.perf_counter()
        if statement.startswith("EQUALITY DELETE"):
            delete_by_equality(spark, *map(int, statement.split()[2:]))
        else:
            spark.sql(statement).collect()
        print(time.perf_counter() - started)
    spark.stop()


if __name__ == "__main__":
    main(*sys.argv[1:])
