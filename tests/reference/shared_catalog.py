"""PyIceberg's turns at a table that it shares with us.

python shared_catalog.py PROPERTIES_AS_JSON NAMESPACE create|append
"""

import json
import os
import sys

os.environ["AWS_EC2_METADATA_DISABLED"] = "true"

import pyarrow as pa
from pyiceberg.catalog import load_catalog

properties, namespace, action = sys.argv[1:]
catalog = load_catalog("iceberg", **json.loads(properties))

if action == "create":
    rows = pa.table({"id": pa.array([1], pa.int32()), "name": ["al"]})
    catalog.create_namespace(namespace)
    catalog.create_table((namespace, "t"), rows.schema).append(rows)
else:
    table = catalog.load_table((namespace, "t"))
    table.append(pa.table({"id": [5_000_000_000], "customer": ["cy"], "city": ["a b+%é"]}))
    ids = sorted(table.scan().to_arrow()["id"].to_pylist())
    print(ids, catalog.load_table((namespace, "u")).scan().to_arrow().to_pylist())
