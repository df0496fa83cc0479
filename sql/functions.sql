-- status, wait, verify, explain, pause and resume.
CREATE TABLE t (g int, n int);
INSERT INTO t VALUES (1, 1), (1, 2), (2, 3);
CREATE LIVE VIEW sums AS SELECT g, sum(n) FROM t GROUP BY g;
CREATE FUNCTION total() RETURNS bigint STABLE SECURITY DEFINER LANGUAGE sql AS
  'SELECT sum(n) FROM public.t';
CREATE LIVE VIEW recomputed AS SELECT total();
CREATE LIVE VIEW unfilled AS TABLE t WITH NO DATA;
CREATE MATERIALIZED VIEW ordinary AS TABLE t;
SELECT live_views.wait('sums'), live_views.wait('recomputed', '1 minute');
SELECT view, state, incremental, error FROM live_views.status ORDER BY view::text;

UPDATE t SET n = 10 WHERE g = 2;
SELECT live_views.wait('sums'), live_views.wait('recomputed');
SET live_views.max_staleness = -1;
SELECT * FROM sums, recomputed ORDER BY g;
RESET live_views.max_staleness;
SELECT * FROM live_views.verify('sums');
SELECT rows_in, rows_out, state_bytes > 0 AS has_state FROM live_views.status
WHERE view = 'sums'::regclass;

SELECT operator FROM live_views.explain('sums') ORDER BY id;
SELECT json_array_length(live_views.explain('sums', 'json')::json) = count(*) AS json,
       live_views.explain('sums', 'text') LIKE '%' || min(operator) || '%' AS text,
       live_views.explain('sums', 'dot') LIKE 'digraph {%->%}' AS dot
FROM live_views.explain('sums');
\set VERBOSITY terse
SELECT live_views.explain('sums', 'yaml');
\set VERBOSITY default

SELECT live_views.pause('sums');
DELETE FROM t WHERE g = 1;
TABLE sums;
SELECT state FROM live_views.status WHERE view = 'sums'::regclass;
SELECT live_views.wait('sums');
SELECT live_views.resume('sums');
SELECT live_views.wait('sums');

SELECT live_views.wait('t');
SELECT live_views.wait(0);
SELECT live_views.wait('unfilled');
SELECT * FROM live_views.verify('ordinary');
SELECT * FROM live_views.explain('t');

SET client_min_messages = warning;
DROP TABLE t CASCADE;
DROP FUNCTION total CASCADE;
