-- A transaction sees its own writes in a view, however it reads it.
CREATE TABLE t (n int);
INSERT INTO t VALUES (1);
CREATE LIVE VIEW total AS SELECT sum(n) FROM t;
CREATE LIVE VIEW doubled AS SELECT 2 * sum AS twice FROM total;
CREATE VIEW wrapped AS TABLE total;
CREATE FUNCTION read_total() RETURNS bigint LANGUAGE plpgsql AS
  'BEGIN RETURN (SELECT sum FROM total); END';
PREPARE prepared AS TABLE total;
SELECT live_views.wait('doubled');
-- These plans are cached before the transaction writes.
EXECUTE prepared;
SELECT read_total();

BEGIN;
DECLARE before CURSOR FOR TABLE total;
INSERT INTO t VALUES (10);
SELECT *, read_total() FROM total, doubled, wrapped;
EXECUTE prepared;
COPY (TABLE total) TO STDOUT;
FETCH before;
SAVEPOINT s;
TRUNCATE t;
TABLE total;
ROLLBACK TO s;
TABLE total;
INSERT INTO t SELECT sum FROM total RETURNING n;
UPDATE t SET n = twice FROM doubled WHERE n = 1 RETURNING n;
CREATE TABLE copied AS TABLE total;
TABLE copied;
ROLLBACK;
EXECUTE prepared;

-- A trigger sees the statement that fired it.
CREATE FUNCTION check_total() RETURNS trigger LANGUAGE plpgsql AS
  $$ BEGIN RAISE NOTICE 'total: %', (SELECT sum FROM total); RETURN NULL; END $$;
CREATE TRIGGER check_total AFTER INSERT ON t EXECUTE FUNCTION check_total();
INSERT INTO t VALUES (100);

-- A view that its own transaction created.
BEGIN;
CREATE LIVE VIEW largest AS SELECT max(n) FROM t;
UPDATE t SET n = n + 1;
TABLE largest;
COMMIT;
TABLE largest;

-- A procedure that commits as it goes.
DO $$
BEGIN
  FOR round IN 1..3 LOOP
    UPDATE t SET n = round;
    COMMIT;
    RAISE NOTICE 'largest: %', (SELECT max FROM largest);
  END LOOP;
END $$;

-- Asking for the stored rows leaves one's own writes out.
SELECT live_views.wait('total');
BEGIN;
DELETE FROM t;
SET LOCAL live_views.max_staleness = -1;
TABLE total;
ROLLBACK;

SET client_min_messages = warning;
DROP TABLE t CASCADE;
DROP FUNCTION read_total, check_total;
