"""EXPIRE SNAPSHOTS removes what Java's expiry does, and no file that it keeps. See histories.py."""

import shutil
from datetime import UTC, datetime, timedelta

from histories import History, java, run_seeds, spark, totals

# Ages at which it does not matter that the two expiries run a moment apart.
AGES = [1, 86_400_000]


class Expiry(History):
    def insert(self):
        self.append_late()

    def pick_branch(self):
        self.table.refresh()
        return self.random.choice(["main", *sorted(name for name, it in self.table.refs().items() if it.isBranch())])

    def pick_snapshot(self):
        self.table.refresh()
        return self.random.choice(list(self.table.snapshots()))

    def remove_file(self):
        branch = self.pick_branch()
        if tasks := list(
            java.relocated.com.google.common.collect.Lists.newArrayList(self.table.newScan().useRef(branch).planFiles())
        ):
            self.story.append(f"java: delete a file from {branch}")
            file = self.random.choice(sorted((task.file() for task in tasks), key=lambda it: it.dataSequenceNumber()))
            self.table.newDelete().deleteFile(file).toBranch(branch).commit()

    def create_ref(self):
        name, snapshot_id, change = (
            f"r{len(self.story)}",
            self.pick_snapshot().snapshotId(),
            self.table.manageSnapshots(),
        )
        if self.random.random() < 0.5:
            change.createTag(name, snapshot_id)
        else:
            change.createBranch(name, snapshot_id)
            if self.random.random() < 0.4:
                change.setMinSnapshotsToKeep(name, self.random.randint(1, 3))
            if self.random.random() < 0.4:
                change.setMaxSnapshotAgeMs(name, self.random.choice(AGES))
        if self.random.random() < 0.4:
            change.setMaxRefAgeMs(name, self.random.choice(AGES))
        change.commit()
        self.story.append(f"java: {name} is {self.table.refs()[name].toString()}")

    def set_retention(self):
        settings = {"min-snapshots-to-keep": [1, 2, 4], "max-snapshot-age-ms": AGES, "max-ref-age-ms": AGES}
        key = self.random.choice(list(settings))
        value = str(self.random.choice(settings[key]))
        self.story.append(f"java: {key} is {value}")
        self.table.updateProperties().set(f"history.expire.{key}", value).commit()

    def roll_back(self):
        self.story.append("java: set the current snapshot")
        self.table.manageSnapshots().setCurrentSnapshot(self.pick_snapshot().snapshotId()).commit()

    def state(self):
        table = java.spark.Spark3Util.loadIcebergTable(spark._jsparkSession, self.name)
        files = {path for path in self.folder.rglob("*") if path.suffix in (".parquet", ".avro")}
        return {it.snapshotId() for it in table.snapshots()}, set(table.refs().keys()), files

    def run(self):
        weights = {
            self.append_late: 5, self.upsert: 1, self.remove_file: 4, self.stage: 1, self.create_ref: 3,
            self.set_retention: 2, self.roll_back: 1,
        }  # fmt: skip
        self.wander(weights, 20)
        before, backup = self.state(), self.folder.with_name("backup")
        shutil.copytree(self.folder, backup)
        expiry, clause = self.table.expireSnapshots(), ""
        if self.random.random() < 0.7:
            cutoff = self.pick_snapshot().timestampMillis() + self.random.randint(0, 1)
            expiry.expireOlderThan(cutoff)
            clause = f"OLDER THAN '{datetime.fromtimestamp(0, UTC) + timedelta(milliseconds=cutoff)}'"
        expiry.commit()
        snapshots, refs, files = self.state()
        shutil.rmtree(self.folder)
        backup.rename(self.folder)

        self.ours(f"ALTER TABLE {self.name} EXPIRE SNAPSHOTS {clause} ALLOW (deletes_files)")
        ours = self.state()
        assert ours[:2] == (snapshots, refs), f"we keep {ours[:2]}, and Java {snapshots, refs}"
        assert files <= ours[2], f"we deleted {files - ours[2]}"
        totals["snapshots removed"] += len(before[0] - snapshots)
        totals["references removed"] += len(before[1] - refs)
        totals["files deleted"] += len(before[2] - ours[2])
        totals["files that only Java deletes"] += len(ours[2] - files)


run_seeds(Expiry)
