
-- A source belongs to the table that it fills: whoever may insert into the table may run it.

-- Dumped with the data that it describes, so any role that runs pg_dump must be able to read it.
CREATE TABLE live_views.source_positions (
  target regclass,
  name text,
  stream text,
  "position" bigint NOT NULL,
  detail jsonb NOT NULL,
  PRIMARY KEY (target, name, stream));
SELECT pg_catalog.pg_extension_config_dump('live_views.source_positions',
  'WHERE target IN (SELECT oid FROM pg_catalog.pg_class)');
GRANT SELECT ON live_views.source_positions TO PUBLIC;

-- Row security would stop pg_dump, so writes go through a view.
CREATE VIEW live_views.own_source_positions WITH (security_barrier) AS
  SELECT * FROM live_views.source_positions WHERE pg_catalog.has_table_privilege(target, 'INSERT')
  WITH CHECK OPTION;
GRANT SELECT, INSERT, UPDATE ("position", detail), DELETE ON live_views.own_source_positions
  TO PUBLIC;

CREATE TABLE live_views.source_runs (
  target regclass,
  name text,
  kind text NOT NULL,
  run uuid NOT NULL,  -- only the latest run may commit
  pid integer NOT NULL,
  rows bigint NOT NULL DEFAULT 0,
  rejected bigint NOT NULL DEFAULT 0,
  behind bigint,
  caught_up_at timestamptz NOT NULL DEFAULT pg_catalog.now(),
  error text,
  PRIMARY KEY (target, name));

CREATE TABLE live_views.source_deliveries (
  target regclass,
  name text,
  key bytea,
  received_at timestamptz NOT NULL DEFAULT pg_catalog.now(),
  PRIMARY KEY (target, name, key));

ALTER TABLE live_views.source_runs ENABLE ROW LEVEL SECURITY;
ALTER TABLE live_views.source_deliveries ENABLE ROW LEVEL SECURITY;
CREATE POLICY writers ON live_views.source_runs
  USING (pg_catalog.has_table_privilege(target, 'INSERT'));
CREATE POLICY readers ON live_views.source_runs FOR SELECT
  USING (pg_catalog.has_table_privilege(target, 'SELECT'));
CREATE POLICY writers ON live_views.source_deliveries
  USING (pg_catalog.has_table_privilege(target, 'INSERT'));
GRANT SELECT, INSERT, UPDATE, DELETE ON live_views.source_runs, live_views.source_deliveries
  TO PUBLIC;

CREATE FUNCTION live_views.forget_dropped_sources()
RETURNS void LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
  DELETE FROM live_views.source_positions WHERE NOT EXISTS (SELECT FROM pg_class WHERE oid = target);
  DELETE FROM live_views.source_runs WHERE NOT EXISTS (SELECT FROM pg_class WHERE oid = target);
  DELETE FROM live_views.source_deliveries WHERE NOT EXISTS (SELECT FROM pg_class WHERE oid = target);
$$;

CREATE VIEW live_views.connectors WITH (security_invoker) AS
  SELECT target, name, kind,
         CASE WHEN error IS NOT NULL THEN CASE WHEN running THEN 'retrying' ELSE 'failed' END
              WHEN running THEN 'running' ELSE 'stopped' END AS state,
         "position", behind,
         CASE WHEN running AND error IS NULL AND behind = 0 THEN interval '0'
              ELSE pg_catalog.clock_timestamp() - caught_up_at END AS lag,
         rows, rejected, error
  FROM (SELECT target, name, pg_catalog.jsonb_object_agg(stream, "position") AS "position"
        FROM live_views.source_positions GROUP BY target, name) AS positions
       FULL JOIN live_views.source_runs AS runs USING (target, name),
       LATERAL (SELECT EXISTS (SELECT FROM pg_catalog.pg_locks
                               WHERE locktype = 'advisory' AND granted AND pid = runs.pid
                                 AND objid = target::oid) AS running) AS lock
  WHERE pg_catalog.has_table_privilege(target, 'SELECT, INSERT');
GRANT SELECT ON live_views.connectors TO PUBLIC;
COMMENT ON VIEW live_views.connectors IS 'one row for each source and table that it fills';

-- Returns the identifier of the new run, which holds a lock until its session ends.
CREATE FUNCTION live_views.start_source(target regclass, name text, kind text)
RETURNS uuid STRICT LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
-- The session of a run that was killed takes a moment to notice.
SET lock_timeout = '3s' AS $$
DECLARE
  new_run constant uuid := gen_random_uuid();
BEGIN
  IF NOT has_table_privilege(target, 'INSERT') THEN
    RAISE EXCEPTION 'permission denied for table %', target USING ERRCODE = 'insufficient_privilege';
  END IF;
  PERFORM pg_advisory_lock(hashtext('live_views.source ' || name), target::oid::integer);
  INSERT INTO live_views.source_runs (target, name, kind, run, pid)
  VALUES (target, name, kind, new_run, pg_backend_pid())
  ON CONFLICT ON CONSTRAINT source_runs_pkey
  DO UPDATE SET kind = excluded.kind, run = excluded.run, pid = excluded.pid, behind = NULL;
  RETURN new_run;
EXCEPTION WHEN lock_not_available THEN
  RAISE EXCEPTION 'source "%" of table % is already running', name, target
    USING ERRCODE = 'object_in_use', HINT = 'See live_views.connectors.';
END
$$;

CREATE FUNCTION live_views.drop_source(target regclass, name text)
RETURNS void STRICT LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  known boolean;
BEGIN
  IF NOT pg_try_advisory_xact_lock(hashtext('live_views.source ' || name), target::oid::integer) THEN
    RAISE EXCEPTION 'source "%" of table % is running', name, target
      USING ERRCODE = 'object_in_use', HINT = 'Stop its program first.';
  END IF;
  DELETE FROM live_views.source_runs r WHERE (r.target, r.name) = ($1, $2);
  known := FOUND;
  DELETE FROM live_views.own_source_positions p WHERE (p.target, p.name) = ($1, $2);
  IF NOT (known OR FOUND) THEN
    RAISE EXCEPTION 'table % has no source "%" that you may drop', target, name
      USING ERRCODE = 'undefined_object', HINT = 'See live_views.connectors.';
  END IF;
  DELETE FROM live_views.source_deliveries d WHERE (d.target, d.name) = ($1, $2);
END
$$;
COMMENT ON FUNCTION live_views.drop_source IS 'forgets a source''s position, and keeps its rows';

CREATE FUNCTION live_views.wait_for_source(
  target regclass, stream text, "position" bigint, timeout interval DEFAULT '1 minute')
RETURNS void STRICT LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  deadline constant timestamptz := clock_timestamp() + timeout;
  failure text;
BEGIN
  IF current_setting('transaction_isolation') IN ('repeatable read', 'serializable') THEN
    RAISE EXCEPTION 'cannot wait for a source in a transaction that keeps its snapshot'
      USING ERRCODE = 'invalid_transaction_state', HINT = 'Wait before the transaction begins.';
  END IF;
  WHILE NOT EXISTS (
    SELECT FROM live_views.source_positions p
    WHERE p.target = $1
      AND (p.stream = $2 AND p."position" >= $3
           -- The files of a binary log are numbered, and only the latest has a position.
           OR p.detail ? 'server' AND rtrim(p.stream, '0123456789') = rtrim($2, '0123456789')
              AND (length(p.stream), p.stream COLLATE "C") > (length($2), $2)))
  LOOP
    IF clock_timestamp() >= deadline THEN
      SELECT string_agg(r.error, E'\n') INTO failure FROM live_views.source_runs r WHERE r.target = $1;
      RAISE EXCEPTION 'table % did not reach position % of "%" in time', target, "position", stream
        USING ERRCODE = 'query_canceled', HINT = 'See live_views.connectors.',
              DETAIL = coalesce(failure, 'Its sources report no error.');
    END IF;
    PERFORM pg_sleep(0.005);
  END LOOP;
  PERFORM live_views.wait(c.oid, greatest(deadline - clock_timestamp(), '1 ms'))
  FROM pg_class c
  WHERE c.relam = (SELECT oid FROM pg_am WHERE amname = 'live') AND c.relispopulated
    AND has_table_privilege(c.oid, 'SELECT')
    AND c.oid IN (
      WITH RECURSIVE readers (oid) AS (
        SELECT $1::oid UNION SELECT relid FROM pg_partition_ancestors($1)
        UNION
        SELECT ev_class FROM readers
          JOIN pg_depend ON refclassid = 'pg_class'::regclass AND refobjid = readers.oid
          JOIN pg_rewrite r ON classid = 'pg_rewrite'::regclass AND objid = r.oid)
      SELECT oid FROM readers);
END
$$;
COMMENT ON FUNCTION live_views.wait_for_source
  IS 'returns once an upstream position is in a table and in the live views that read it';
