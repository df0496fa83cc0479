
-- It runs as the extension's owner, since only a superuser may read a subscription's progress.
CREATE FUNCTION live_views.wait_for_publisher(
  subscription name, lsn pg_lsn, timeout interval DEFAULT NULL)
RETURNS void LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  deadline CONSTANT timestamptz := clock_timestamp() + timeout;
  wanted CONSTANT oid := (
    SELECT s.oid FROM pg_subscription s JOIN pg_database d ON d.oid = subdbid
    WHERE subname = subscription AND datname = current_database());
  logged boolean := false;
  applying xid[];
  in_progress xid[];
  pause float := 0.001;
BEGIN
  IF wanted IS NULL THEN
    RAISE EXCEPTION 'subscription "%" does not exist', subscription
      USING ERRCODE = 'undefined_object';
  ELSIF lsn IS NULL THEN
    RAISE EXCEPTION 'the position to wait for cannot be null'
      USING ERRCODE = 'null_value_not_allowed';
  ELSIF current_setting('transaction_isolation') IN ('repeatable read', 'serializable') THEN
    RAISE EXCEPTION 'cannot wait for a publisher in a transaction whose snapshot is fixed'
      USING ERRCODE = 'active_sql_transaction', HINT = 'Wait before the transaction begins.';
  END IF;
  LOOP
    IF NOT EXISTS (SELECT FROM pg_subscription_rel WHERE srsubid = wanted AND srsubstate <> 'r') THEN
      -- The publisher reports its position when it has nothing more to send.
      EXIT WHEN EXISTS (SELECT FROM pg_stat_subscription
                        WHERE subid = wanted AND relid IS NULL AND latest_end_lsn >= lsn);
      -- An origin advances when a commit is logged, which is just before it becomes visible.
      logged := logged OR EXISTS (SELECT FROM pg_replication_origin_status
                                  WHERE external_id = 'pg_' || wanted AND remote_lsn >= lsn);
      IF logged THEN
        PERFORM pg_stat_clear_snapshot();
        in_progress := ARRAY(
          SELECT backend_xid FROM pg_stat_subscription JOIN pg_stat_activity USING (pid)
          WHERE subid = wanted AND backend_xid IS NOT NULL);
        applying := coalesce(applying, in_progress);
        EXIT WHEN NOT applying && in_progress;
      END IF;
    END IF;
    IF clock_timestamp() >= deadline THEN
      RAISE EXCEPTION 'subscription "%" did not reach % in time', subscription, lsn
        USING ERRCODE = 'query_canceled';
    END IF;
    PERFORM pg_sleep(pause);
    pause := least(1.2 * pause, 0.05);
  END LOOP;
END
$$;
COMMENT ON FUNCTION live_views.wait_for_publisher IS
  'returns once a logical subscription has applied the commits up to a position of its publisher';
