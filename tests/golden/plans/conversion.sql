-- datafusion-evolve plan, format 1.
-- For the catalog iceberg. Run it with --apply.

-- Done once default.orders has version '4c8e7f7448a44eed'.
ALTER TABLE default.orders
  ALTER COLUMN qty TYPE DECIMAL(9, 2) USING qty / 2.0,
  CATCH UP
EXPECT VERSION '667facf8ae3fe853';

-- Done once default.orders has version '4c8e7f7448a44eed'.
ALTER TABLE default.orders
  ADD COLUMN note STRING,
  FILL COLUMN note USING 'none';

-- End of the plan.
