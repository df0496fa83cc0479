-- What cannot be kept right is refused, with the reason.
CREATE TABLE t (n int);
CREATE TEMPORARY TABLE scratch (n int);
CREATE UNLOGGED TABLE unlogged (n int);
CREATE SEQUENCE numbers;
CREATE VIEW hiding AS SELECT random() AS n;
CREATE FUNCTION unmarked() RETURNS int LANGUAGE sql AS 'SELECT 1';
CREATE FUNCTION opaque() RETURNS int STABLE LANGUAGE plpgsql AS 'BEGIN RETURN 1; END';

CREATE LIVE VIEW v AS SELECT random();
CREATE LIVE VIEW v AS SELECT nextval('numbers');
CREATE LIVE VIEW v AS TABLE hiding;
CREATE LIVE VIEW v AS SELECT unmarked();
CREATE LIVE VIEW v AS SELECT opaque();
CREATE LIVE VIEW v AS SELECT statement_timestamp();
CREATE LIVE VIEW v AS SELECT current_setting('work_mem');
CREATE LIVE VIEW v AS SELECT session_user;
CREATE LIVE VIEW v AS TABLE unlogged;
CREATE LIVE VIEW v AS SELECT last_value FROM numbers;
CREATE LIVE VIEW v AS SELECT relname FROM pg_class;
CREATE LIVE VIEW v AS SELECT ctid AS place FROM t;
CREATE LIVE VIEW v AS SELECT n FROM t TABLESAMPLE SYSTEM (10);
CREATE LIVE VIEW v AS SELECT n FROM t FOR UPDATE;
CREATE LIVE VIEW v AS SELECT random() WITH NO DATA;
CREATE MATERIALIZED VIEW v USING live AS SELECT random();
-- The server's own refusals, whose words differ between versions.
\set VERBOSITY sqlstate
CREATE LIVE VIEW v AS TABLE scratch;
CREATE LIVE VIEW v AS WITH gone AS (DELETE FROM t RETURNING n) TABLE gone;
\set VERBOSITY default

CREATE MATERIALIZED VIEW ordinary AS SELECT random();
ALTER MATERIALIZED VIEW ordinary SET ACCESS METHOD live;
SELECT count(*) FROM live_views.status;

DROP MATERIALIZED VIEW ordinary;
DROP VIEW hiding;
DROP TABLE t, unlogged;
DROP SEQUENCE numbers;
DROP FUNCTION unmarked, opaque;
