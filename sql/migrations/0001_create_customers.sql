-- 0001: create customers
-- Generated. Read every step before you run it.

-- migrate:up
CREATE TABLE customers (
  id BIGINT NOT NULL,
  name STRING,
  address STRUCT<city STRING>,
  PRIMARY KEY (id)
)
TBLPROPERTIES (
  'format-version' = '2'
);

-- migrate:down
DROP TABLE customers;
