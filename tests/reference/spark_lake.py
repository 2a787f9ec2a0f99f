"""Starts Spark with Apache Iceberg's Java library, on the catalog `lake`."""

import os
import sys
from pathlib import Path

os.environ.update(SPARK_LOCAL_IP="127.0.0.1", TZ="UTC", AWS_EC2_METADATA_DISABLED="true", PYSPARK_PYTHON=sys.executable)
os.environ["PATH"] = f"{Path(sys.executable).parent}:{os.environ['PATH']}"

import snowpark_connect_deps_iceberg as deps
from pyspark.sql import SparkSession


def start(warehouse, cores=1, classes=()):
    """`warehouse` is a folder, s3://BUCKET/PATH=FOLDER, or a catalog at thrift:// or http://HOST:PORT."""
    jar = next((Path(deps.__file__).parent / "jars").glob("iceberg-spark-runtime-3.5_2.12-*.jar"))
    # The JVM would print its warnings among the answers.
    java_options = "-XX:TieredStopAtLevel=1 -Duser.timezone=UTC -Xlog:disable -Xlog:all=warning:stderr"
    settings = {
        "driver.extraClassPath": ":".join([*classes, str(jar)]),
        "driver.extraJavaOptions": java_options,
        "driver.host": "127.0.0.1",
        "driver.bindAddress": "127.0.0.1",
        "ui.enabled": "false",
        "ui.showConsoleProgress": "false",
        "sql.shuffle.partitions": 1,
        "sql.codegen.wholeStage": "false",
        "sql.extensions": "org.apache.iceberg.spark.extensions.IcebergSparkSessionExtensions",
        "sql.defaultCatalog": "lake",
        "sql.catalog.lake": "org.apache.iceberg.spark.SparkCatalog",
        "sql.catalog.lake.type": "hadoop",
        "sql.catalog.lake.warehouse": Path(warehouse).absolute().as_uri(),
        "sql.catalog.lake.cache-enabled": "false",
    }
    if kind := {"thrift": "hive", "http": "rest"}.get(warehouse.partition("://")[0]):
        del settings["sql.catalog.lake.warehouse"]
        settings |= {"sql.catalog.lake.type": kind, "sql.catalog.lake.uri": warehouse}
    elif warehouse.startswith("s3://"):
        bucket, _, folder = warehouse.partition("=")
        settings |= {
            "sql.catalog.lake.warehouse": bucket,
            "hadoop.fs.s3.impl": "org.apache.hadoop.fs.viewfs.ViewFileSystemOverloadScheme",
            f"hadoop.fs.viewfs.mounttable.{bucket.split('/')[2]}.linkFallback": Path(folder).as_uri(),
        }
    builder = SparkSession.builder.master(f"local[{cores}]")
    for key, value in settings.items():
        builder = builder.config(f"spark.{key}", str(value))
    spark = builder.getOrCreate()
    spark.sparkContext.setLogLevel("OFF")
    return spark
