-- datafusion-evolve plan, format 1.
-- An undo, for the catalog iceberg. Run it with --apply.

DROP TABLE IF EXISTS shop.made EXPECT CREATION '362150e4523da928' EXPECT EMPTY;

-- End of the plan.
