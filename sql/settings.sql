-- A view keeps the settings with which it was created, whoever writes or reads.
CREATE TABLE events (at timestamptz);
INSERT INTO events VALUES ('2020-01-31 20:00Z');
SET TimeZone = 'Asia/Tokyo';
SET DateStyle = German;
CREATE LIVE VIEW days AS SELECT at::date::text AS day FROM events;
SET TimeZone = 'UTC';
SET DateStyle = ISO;

BEGIN;
INSERT INTO events VALUES ('2020-02-29 20:00Z');
TABLE days ORDER BY 1;
COMMIT;
SELECT live_views.wait('days');
TABLE days ORDER BY 1;
REFRESH LIVE VIEW days;
SET live_views.max_staleness = -1;
TABLE days ORDER BY 1;
RESET live_views.max_staleness;
SELECT * FROM live_views.verify('days');
SELECT current_setting('TimeZone') AS zone, current_setting('search_path') AS path;

-- They are stored as a label, which is how a dump carries them.
SECURITY LABEL FOR live_views ON MATERIALIZED VIEW days IS E'TimeZone=UTC\nDateStyle=ISO';
TABLE days ORDER BY 1;
SECURITY LABEL FOR live_views ON MATERIALIZED VIEW days IS 'TimeZone=Nowhere';
SECURITY LABEL FOR live_views ON MATERIALIZED VIEW days IS 'role=postgres';
SECURITY LABEL FOR live_views ON TABLE events IS 'TimeZone=UTC';

SET live_views.max_staleness = '1.5s';
SHOW live_views.max_staleness;
\set VERBOSITY sqlstate
SET live_views.max_staleness = -2;
SET live_views.max_stalenes = 0;
SET live_views.memory_limit = '1GB';

DROP LIVE VIEW days;
DROP TABLE events;
