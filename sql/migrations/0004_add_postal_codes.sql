-- 0004: add postal codes

-- migrate:up
ALTER TABLE customers ADD COLUMN address.zip STRING COMMENT 'postal code';

-- migrate:down
ALTER TABLE customers DROP COLUMN address.zip;
