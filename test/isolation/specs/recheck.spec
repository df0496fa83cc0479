# An UPDATE that joins a view and waits for a row rechecks that row against the same view row,
# whether the view was read from storage or, after a write to its source, computed.

setup
{
  CREATE TABLE t (g int, n int);
  CREATE TABLE targets (g int, value bigint);
  INSERT INTO t VALUES (1, 1), (2, 2), (3, 3);
  INSERT INTO targets VALUES (2, 0), (3, 0);
  CREATE LIVE VIEW sums AS SELECT g, sum(n) FROM t GROUP BY g;
}
setup { SELECT live_views.wait('sums'); }
teardown { DROP TABLE t, targets CASCADE; }

session holder
step hold { BEGIN; UPDATE targets SET value = 100; }
step commit { COMMIT; }

session updater
setup { BEGIN; }
step own_write { INSERT INTO t VALUES (2, 20); }
step update { UPDATE targets SET value = value + sum FROM sums WHERE sums.g = targets.g; }
step show { TABLE targets ORDER BY g; }
teardown { COMMIT; }

permutation hold update commit show
permutation hold own_write update commit show
