-- Creates a table, previews a change, makes it, and reads the old rows under the new schema.
CREATE SCHEMA IF NOT EXISTS quickstart;
DROP TABLE IF EXISTS quickstart.orders;

CREATE TABLE quickstart.orders (id INT NOT NULL, price DECIMAL(9, 2), note STRING, placed DATE);
INSERT INTO quickstart.orders VALUES (1, 9.99, 'gift', '2025-03-01'), (2, 25.00, NULL, '2025-04-02');

-- The plan. Nothing is written.
EXPLAIN MIGRATION
ALTER TABLE quickstart.orders EVOLVE TO (
  id         BIGINT NOT NULL,
  unit_price DECIMAL(9, 2) RENAMED FROM price,
  placed     DATE NOT NULL
) PARTITIONED BY (month(placed));

-- The change, in one commit. No data file is rewritten.
ALTER TABLE quickstart.orders EVOLVE TO (
  id         BIGINT NOT NULL,
  unit_price DECIMAL(9, 2) RENAMED FROM price,
  placed     DATE NOT NULL
) PARTITIONED BY (month(placed)) ALLOW (drop_column(note));

INSERT INTO quickstart.orders VALUES (5000000000, 3.50, '2025-04-03');
SELECT * FROM quickstart.orders ORDER BY id;

-- The drop was a mistake. The column comes back with its data.
ALTER TABLE quickstart.orders RESTORE COLUMN note;
SELECT id, note FROM quickstart.orders ORDER BY id;
