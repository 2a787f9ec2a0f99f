-- 0003: track unit prices
-- Generated. Read every step before you run it.

-- migrate:up
ALTER TABLE orders
  DROP COLUMN note,
  RENAME COLUMN price TO unit_price,
  ADD PARTITION FIELD day(placed_at);

-- migrate:down
ALTER TABLE orders
  DROP PARTITION FIELD day(placed_at),
  RENAME COLUMN unit_price TO price,
  RESTORE COLUMN note AFTER price;
