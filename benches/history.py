"""Times --check of a converted table that has had 10,000 snapshots since.

python benches/history.py PATH/TO/datafusion-evolve

The snapshots are copies of one real append. Every hundredth is marked as a compaction, so its manifests are read.
"""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

SNAPSHOTS = 10_000
TARGET = "CREATE OR EVOLVE TABLE t (id INT, qty INT USING qty)"


def lengthen(file: Path) -> None:
    metadata = json.loads(file.read_text())
    last = metadata["snapshots"][-1]
    for number in range(1, SNAPSHOTS + 1):
        summary = {"operation": "append"} if number % 100 else {"operation": "replace", "deleted-data-files": "1"}
        position = {"parent-snapshot-id": last["snapshot-id"], "sequence-number": last["sequence-number"] + 1}
        last = last | position | {"snapshot-id": number, "summary": summary}
        metadata["snapshots"].append(last)
    metadata["refs"]["main"]["snapshot-id"] = metadata["current-snapshot-id"] = SNAPSHOTS
    metadata["last-sequence-number"] = last["sequence-number"]
    file.write_text(json.dumps(metadata))


def seconds(command: list[str]) -> float:
    start = time.perf_counter()
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        shell = [sys.argv[1], "-q", "-w", folder]
        create = "CREATE TABLE t (id INT, qty STRING); INSERT INTO t VALUES (1, '1')"
        seconds([*shell, "-c", f"{create}; {TARGET}; INSERT INTO t VALUES (2, 2)"])
        lengthen(max(Path(folder).rglob("v*.metadata.json")))
        # It must manage without them.
        for data_file in Path(folder).rglob("*.parquet"):
            data_file.unlink()
        print(f"{statistics.median(seconds([*shell, '--check', '-c', TARGET]) for _ in range(5)):.2f} s")
