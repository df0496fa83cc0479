
-- The changes of the views that have subscribers. A stream is one view of one database, and a step
-- is named by its time in microseconds. `changes` holds rows in the server's internal form.
CREATE TABLE live_views.change_log (
  stream bigint NOT NULL,
  step bigint NOT NULL,
  previous_step bigint NOT NULL,
  bytes_before bigint NOT NULL,
  part integer NOT NULL,
  audience bytea NOT NULL,
  changes bytea NOT NULL,
  PRIMARY KEY (stream, step, part)
) USING heap WITH (
  toast_tuple_target = 8160, vacuum_truncate = off, toast.vacuum_truncate = off,
  autovacuum_vacuum_scale_factor = 0.05, autovacuum_vacuum_threshold = 1000,
  autovacuum_vacuum_cost_delay = 0);
ALTER TABLE live_views.change_log ALTER changes SET STORAGE EXTERNAL, REPLICA IDENTITY NOTHING;
-- With no policy, this also keeps out pg_write_all_data and roles with default privileges.
ALTER TABLE live_views.change_log ENABLE ROW LEVEL SECURITY;
COMMENT ON TABLE live_views.change_log IS 'internal: read it through live_views.subscribe';

-- Dumped, so that a consumer hears that its place did not survive. Any role may run pg_dump.
CREATE TABLE live_views.subscription_places (
  stream bigint NOT NULL,
  step bigint NOT NULL,
  shape bigint NOT NULL,
  owner oid NOT NULL,
  snapshot_due boolean NOT NULL,
  name text COLLATE "C" NOT NULL,
  PRIMARY KEY (name, stream)
) USING heap WITH (vacuum_truncate = off);
ALTER TABLE live_views.subscription_places REPLICA IDENTITY NOTHING;
SELECT pg_catalog.pg_extension_config_dump('live_views.subscription_places', '');
GRANT SELECT ON live_views.subscription_places TO PUBLIC;
COMMENT ON TABLE live_views.subscription_places IS 'internal: see live_views.subscriptions';

CREATE FUNCTION live_views.channel(view regclass)
RETURNS text STRICT STABLE LANGUAGE c AS 'MODULE_PATHNAME', 'live_views_channel';
COMMENT ON FUNCTION live_views.channel IS 'the channel on which a view''s changes are announced';

CREATE FUNCTION live_views.subscribe(
  view regclass, after text DEFAULT NULL, wait interval DEFAULT '0', max_rows bigint DEFAULT NULL,
  snapshot boolean DEFAULT true, subscription text DEFAULT NULL)
RETURNS TABLE (cursor text, diff bigint, data jsonb)
LANGUAGE c AS 'MODULE_PATHNAME', 'live_views_subscribe';
COMMENT ON FUNCTION live_views.subscribe IS 'a view''s rows, or its changes after a cursor';

CREATE FUNCTION live_views.subscribe_rows(
  view anyelement, after text DEFAULT NULL, wait interval DEFAULT '0', max_rows bigint DEFAULT NULL,
  snapshot boolean DEFAULT true, subscription text DEFAULT NULL)
RETURNS TABLE (cursor text, diff bigint, data anyelement)
LANGUAGE c AS 'MODULE_PATHNAME', 'live_views_subscribe_rows';
COMMENT ON FUNCTION live_views.subscribe_rows IS 'the same in the view''s own type: pass NULL::view';

CREATE FUNCTION live_views.subscribe_by_key(
  view regclass, key text[] DEFAULT NULL, after text DEFAULT NULL, wait interval DEFAULT '0',
  max_rows bigint DEFAULT NULL, snapshot boolean DEFAULT true, subscription text DEFAULT NULL)
RETURNS TABLE (cursor text, op text, key jsonb, before jsonb, after jsonb)
LANGUAGE c AS 'MODULE_PATHNAME', 'live_views_subscribe_by_key';
COMMENT ON FUNCTION live_views.subscribe_by_key IS 'the same as inserts, updates and deletes';

CREATE FUNCTION live_views.key_columns(view regclass, key text[] DEFAULT NULL)
RETURNS text[] STABLE LANGUAGE c AS 'MODULE_PATHNAME', 'live_views_key_columns';
COMMENT ON FUNCTION live_views.key_columns IS 'finds or checks columns that identify a view''s rows';

CREATE FUNCTION live_views.create_subscription(
  name text, view regclass, snapshot boolean DEFAULT true, if_not_exists boolean DEFAULT false)
RETURNS boolean LANGUAGE c AS 'MODULE_PATHNAME', 'live_views_create_subscription';
COMMENT ON FUNCTION live_views.create_subscription IS 'keeps a view''s changes until acknowledged';

CREATE FUNCTION live_views.acknowledge(name text, cursor text)
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'live_views_acknowledge';
COMMENT ON FUNCTION live_views.acknowledge IS 'moves a named subscription forward to a cursor';

CREATE FUNCTION live_views.drop_subscription(name text, if_exists boolean DEFAULT false)
RETURNS boolean LANGUAGE c AS 'MODULE_PATHNAME', 'live_views_drop_subscription';
COMMENT ON FUNCTION live_views.drop_subscription IS 'removes a named subscription';

CREATE FUNCTION live_views.subscription_rows(
  OUT name text, OUT view regclass, OUT owner regrole, OUT cursor text, OUT state text,
  OUT pending_bytes bigint, OUT lag interval, OUT error text)
RETURNS SETOF record LANGUAGE c AS 'MODULE_PATHNAME', 'live_views_subscriptions';

CREATE VIEW live_views.subscriptions AS SELECT * FROM live_views.subscription_rows();
GRANT SELECT ON live_views.subscriptions TO PUBLIC;
COMMENT ON VIEW live_views.subscriptions IS 'one row for each named subscription';
