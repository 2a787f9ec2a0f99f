"""Prints the keys of the properties that Iceberg's Java library and PyIceberg declare, one on each line."""

import re
import subprocess
import sysconfig
from pathlib import Path

PACKAGES = Path(sysconfig.get_path("purelib"))
JAVA = [
    "CatalogProperties",
    "TableProperties",
    "aws.AwsClientProperties",
    "aws.AwsProperties",
    "aws.HttpClientProperties",
    "aws.s3.S3FileIOProperties",
    "azure.AzureProperties",
    "gcp.GCPProperties",
    "hadoop.ConfigProperties",
    "hive.HiveCatalog",
    "hive.MetastoreLock",
    "rest.HTTPClient",
    "rest.auth.AuthProperties",
]
PYTHON = ["io/__init__.py", "catalog/glue.py", "catalog/hive.py", "catalog/rest/__init__.py", "table/__init__.py"]
# Constants with a dot that are values, tags or parameters of a catalog's entry.
NO_KEYS = ("org.apache.", "pyiceberg.", "iceberg.table", "iceberg.namespace", "iceberg.field.", "auth.manager")

jar = next(PACKAGES.glob("snowpark_connect_deps_iceberg/jars/iceberg-spark-runtime-3.5_2.12-*.jar"))
classes = [f"org.apache.iceberg.{name}" for name in JAVA]
text = subprocess.check_output(["javap", "-p", "-constants", "-cp", jar, *classes], text=True)
text += "".join((PACKAGES / "pyiceberg" / file).read_text() for file in PYTHON)
for key in sorted(set(re.findall(r'[A-Z0-9_]+ = "([a-z][a-z0-9_-]*\.[a-z0-9._-]+)"', text))):
    if not key.startswith(NO_KEYS):
        print(key)
