"""Save the rows that DuckDB reads from Iceberg metadata files.

    python duckdb_rows.py ROOT OUT_FOLDER METADATA_FILE ...

Stored paths are relative to ROOT. The rows of the Nth file go to OUT_FOLDER/N.parquet.
A file that DuckDB refuses gets none.
"""

import os
import sys
from pathlib import Path

import duckdb
from duckdb_extensions import import_extension

for extension in ("avro", "httpfs", "iceberg"):
    import_extension(extension)
connection = duckdb.connect(config={"autoinstall_known_extensions": False})
connection.execute("LOAD avro; LOAD iceberg; SET TimeZone = 'UTC'")

root, out_folder, *files = sys.argv[1:]
for number, file in enumerate(files):
    codec = "gzip" if file.endswith(".gz.metadata.json") else "none"
    # The compressed table's files are recorded relative to its parent folder.
    os.chdir(Path(file).parents[2] if codec == "gzip" else root)
    try:
        rows = connection.sql("FROM iceberg_scan(?, metadata_compression_codec = ?)", params=[file, codec])
        rows.write_parquet(f"{out_folder}/{number}.parquet")
    except duckdb.Error as error:
        print(f"{file}: {error}", file=sys.stderr)
        Path(f"{out_folder}/{number}.parquet").unlink(missing_ok=True)
