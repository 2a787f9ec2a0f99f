-- The tables of a small shop, as they should be. Edit this file, and then:
--
--   datafusion-evolve --dry-run -f sql/schema.sql    shows the steps
--   datafusion-evolve -f sql/schema.sql              applies them
--   datafusion-evolve --check -f sql/schema.sql      exits 3 if a table differs
--
-- sql/migrations reaches the same tables one file at a time.

CREATE OR EVOLVE TABLE customers (
  id BIGINT NOT NULL,
  name STRING,
  address STRUCT<city STRING, zip STRING COMMENT 'postal code'>,
  PRIMARY KEY (id)
)
PARTITIONED BY ()
SORTED BY ();

CREATE OR EVOLVE TABLE orders (
  id BIGINT NOT NULL,
  customer_id BIGINT,
  unit_price DECIMAL(9, 2) RENAMED FROM price,
  placed_at TIMESTAMP
)
PARTITIONED BY (day(placed_at))
SORTED BY (placed_at DESC)
TBLPROPERTIES ('write.parquet.compression-codec' = 'zstd')
ALLOW (drop_column(note));
