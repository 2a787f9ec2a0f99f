"""After each of our rewrites, every row has its writer's value, or is NULL and was counted. See histories.py."""

from histories import History, run_seeds


class LateRows(History):
    def run(self):
        self.convert()
        self.append_late()
        weights = {
            self.append_late: 5, self.insert: 2, self.upsert: 2, self.update_tag: 3, self.update_value: 2,
            self.merge: 2, self.delete: 3, self.compact: 5, self.import_file: 1, self.stage: 1, self.publish: 2,
            self.roll_back: 1, self.expire: 1, self.create_branch: 1,
            self.convert: 1, self.undo: 2, self.rename: 1, self.drop_and_restore: 1, self.catch_up: 1,
            self.move: 1, self.expire_by_us: 1,
        }  # fmt: skip
        self.wander(weights, 16)
        self.catch_up()
        self.undo()
        assert not self.ours(f"EXPLAIN MIGRATION ALTER TABLE {self.name} CATCH UP").stdout.strip(), "a step is left"


run_seeds(LateRows)
