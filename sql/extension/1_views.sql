\echo Use "CREATE EXTENSION live_views" to load this file. \quit

-- Whoever owns the schema could put objects in the way of ours.
DO $$
BEGIN
  IF NOT (SELECT rolsuper FROM pg_catalog.pg_namespace n JOIN pg_catalog.pg_roles r ON r.oid = nspowner
          WHERE nspname = 'live_views') THEN
    RAISE EXCEPTION 'schema "live_views" must be owned by a superuser'
      USING ERRCODE = 'object_not_in_prerequisite_state',
            HINT = 'Drop the schema, or change its owner.';
  END IF;
END
$$;

GRANT USAGE ON SCHEMA live_views TO PUBLIC;

CREATE ACCESS METHOD live TYPE TABLE HANDLER pg_catalog.heap_tableam_handler;
COMMENT ON ACCESS METHOD live IS 'heap storage for materialized views that are kept up to date';

CREATE FUNCTION live_views.status_rows(
  OUT view regclass, OUT state text, OUT incremental boolean, OUT lag interval,
  OUT state_bytes bigint, OUT error text, OUT fallback_reads bigint, OUT progress double precision,
  OUT rows_in bigint, OUT rows_out bigint)
RETURNS SETOF record LANGUAGE c AS 'MODULE_PATHNAME', 'live_views_status';

CREATE VIEW live_views.status AS SELECT * FROM live_views.status_rows();
GRANT SELECT ON live_views.status TO PUBLIC;
COMMENT ON VIEW live_views.status IS 'one row for each live view of this database';

CREATE FUNCTION live_views.wait(view regclass, timeout interval DEFAULT NULL)
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'live_views_wait';
COMMENT ON FUNCTION live_views.wait IS 'returns once the stored rows reflect all earlier commits';

CREATE FUNCTION live_views.pause(view regclass)
RETURNS void STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'live_views_pause';
COMMENT ON FUNCTION live_views.pause IS 'stops maintaining a view; reads then run its query';

CREATE FUNCTION live_views.resume(view regclass)
RETURNS void STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'live_views_resume';
COMMENT ON FUNCTION live_views.resume IS 'maintains a paused view again';

CREATE FUNCTION live_views.verify(view regclass, OUT diff bigint, OUT data text)
RETURNS SETOF record STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'live_views_verify';
COMMENT ON FUNCTION live_views.verify IS 'stored rows that differ from the query at one snapshot';

CREATE FUNCTION live_views.explain(
  view regclass, OUT id integer, OUT inputs integer[], OUT operator text, OUT detail text,
  OUT cost text, OUT views integer, OUT state_bytes bigint, OUT rows bigint, OUT changes bigint,
  OUT "time" interval)
RETURNS SETOF record STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'live_views_explain';
COMMENT ON FUNCTION live_views.explain(regclass) IS 'the operators that maintain a view';

CREATE FUNCTION live_views.explain(view regclass, format text)
RETURNS text STRICT LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  CASE lower(format)
  WHEN 'json' THEN
    RETURN (SELECT json_agg(e ORDER BY id) FROM live_views.explain(view) e);
  WHEN 'text' THEN
    RETURN (
      SELECT string_agg(
        concat(id, ': ', operator, ' of ' || nullif(array_to_string(inputs, ', '), ''),
               E'\n     ' || detail, E'\n     ',
               concat_ws(', ', 'cost: ' || cost, 'rows: ' || rows,
                         'state: ' || pg_size_pretty(state_bytes), 'time: ' || "time")),
        E'\n' ORDER BY id)
      FROM live_views.explain(view));
  WHEN 'dot', 'graphviz' THEN
    RETURN (
      SELECT concat(E'digraph {\n  rankdir = BT\n  node [shape = box]\n', string_agg(
        concat('  ', id, ' [label = "',
               replace(regexp_replace(
                 concat_ws(E'\n', operator, detail, rows || ' rows', pg_size_pretty(state_bytes)),
                 '["\\]', '\\\&', 'g'), E'\n', '\n'),
               E'"]\n  {', array_to_string(inputs, ' '), '} -> ', id, E'\n'),
        '' ORDER BY id), '}')
      FROM live_views.explain(view));
  ELSE
    RAISE EXCEPTION 'unrecognized format "%"', format
      USING ERRCODE = 'invalid_parameter_value', HINT = 'Use text, json or dot.';
  END CASE;
END
$$;
COMMENT ON FUNCTION live_views.explain(regclass, text) IS 'the same as text, json or dot';
