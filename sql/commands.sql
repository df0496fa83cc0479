-- Every command, in each spelling.
CREATE TABLE orders (id int PRIMARY KEY, region text, amount int);
INSERT INTO orders VALUES (1, 'north', 10), (2, 'north', 20), (3, 'south', 5);
CREATE VIEW methods AS
  SELECT relname, amname, relispopulated FROM pg_class JOIN pg_am ON pg_am.oid = relam
  WHERE relkind = 'm' ORDER BY 1;

CREATE LIVE VIEW revenue AS SELECT region, sum(amount) FROM orders GROUP BY region;
create /* any case, */ Live -- and comments
  view named (place, total) AS SELECT region, sum(amount) FROM orders GROUP BY region;
CREATE LIVE VIEW IF NOT EXISTS revenue AS SELECT 1;
CREATE LIVE VIEW revenue AS SELECT 1;
CREATE LIVE VIEW unfilled WITH (fillfactor = 70) AS TABLE orders WITH NO DATA;
CREATE MATERIALIZED VIEW standard USING live AS SELECT count(*) FROM orders;
CREATE MATERIALIZED VIEW ordinary AS SELECT count(*) FROM orders;
DO $$ BEGIN CREATE LIVE VIEW procedural AS SELECT min(amount) FROM orders; END $$;
DO $$ BEGIN EXECUTE 'CREATE LIVE VIEW dynamic AS SELECT max(amount) FROM orders'; END $$;
-- In one message, each statement keeps its own spelling.
CREATE MATERIALIZED VIEW plain AS SELECT 1 \; CREATE LIVE VIEW constant AS SELECT 2;
TABLE methods;

INSERT INTO orders VALUES (4, 'west', 100);
TABLE named ORDER BY 1;
SELECT * FROM standard, ordinary, procedural, dynamic, constant;

TABLE unfilled;
REFRESH LIVE VIEW unfilled;
DELETE FROM orders WHERE id < 3;
TABLE unfilled ORDER BY 1;
REFRESH LIVE VIEW unfilled WITH NO DATA;
TABLE unfilled;

-- An existing materialized view becomes live, and back.
ALTER MATERIALIZED VIEW ordinary SET ACCESS METHOD live;
TABLE ordinary;
SELECT live_views.wait('ordinary');
ALTER MATERIALIZED VIEW ordinary SET ACCESS METHOD heap;
INSERT INTO orders VALUES (5, 'west', 1);
TABLE ordinary;

COMMENT ON LIVE VIEW revenue IS 'by region';
ALTER LIVE VIEW revenue RENAME TO takings;
ALTER LIVE VIEW takings RENAME COLUMN sum TO total;
ALTER LIVE VIEW IF EXISTS missing RENAME TO other;
SELECT obj_description('takings'::regclass, 'pg_class');
CREATE OR REPLACE LIVE VIEW takings AS
  SELECT region, sum(-amount) AS total, count(*) FROM orders GROUP BY region;
TABLE takings ORDER BY 1;
CREATE OR REPLACE LIVE VIEW takings AS SELECT region FROM orders;
CREATE OR REPLACE LIVE VIEW brand_new AS SELECT count(*) FROM orders;

-- LIVE VIEW names only live views, and `live` stores only them.
DROP LIVE VIEW ordinary;
REFRESH LIVE VIEW ordinary;
ALTER LIVE VIEW ordinary RENAME TO other;
COMMENT ON LIVE VIEW ordinary IS 'no';
CREATE OR REPLACE LIVE VIEW ordinary AS SELECT count(*) FROM orders;
CREATE LIVE VIEW confused USING heap AS SELECT 1;
CREATE TABLE stored (n int) USING live;
CREATE TABLE stored USING live AS SELECT 1;
ALTER TABLE orders SET ACCESS METHOD live;
INSERT INTO takings VALUES ('east', 1, 1);

-- The word stays free for other uses.
CREATE TABLE live (live bool, view int);
CREATE INDEX ON live (live);
INSERT INTO live VALUES (true, 5), (false, 4);
SELECT id FROM orders JOIN live ON live AND view = id;
SELECT DISTINCT ON (live) live.live FROM live ORDER BY 1;
ALTER TABLE live ALTER live SET NOT NULL;
ALTER TABLE live DROP live;
DROP TABLE live;

BEGIN;
CREATE LIVE VIEW undone AS SELECT count(*) FROM orders;
DROP LIVE VIEW standard;
ROLLBACK;
DROP LIVE VIEW IF EXISTS undone, named;
DROP MATERIALIZED VIEW dynamic, plain;
DROP LIVE VIEW procedural, constant;
TABLE methods;

SET client_min_messages = warning;
DROP VIEW methods;
DROP TABLE orders CASCADE;
