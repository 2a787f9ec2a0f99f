-- 0002: create orders

-- migrate:up
CREATE TABLE orders (
  id BIGINT NOT NULL,
  customer_id BIGINT,
  price DECIMAL(9, 2),
  note STRING,
  placed_at TIMESTAMP
)
TBLPROPERTIES ('write.parquet.compression-codec' = 'zstd');

ALTER TABLE orders WRITE ORDERED BY (placed_at DESC);

-- migrate:down
DROP TABLE orders;
