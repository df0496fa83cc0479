# Writers wait neither for each other nor for what happens to a view, and no write is missed.

setup
{
  CREATE TABLE t (n int);
  INSERT INTO t VALUES (1);
  CREATE LIVE VIEW total AS SELECT sum(n) FROM t;
}
setup { SELECT live_views.wait('total'); }
teardown { DROP TABLE t CASCADE; }

session writer
step write { BEGIN; INSERT INTO t VALUES (10); }
step commit { COMMIT; }

session other
step write_too { BEGIN; INSERT INTO t VALUES (100); }
step create { BEGIN; CREATE LIVE VIEW largest AS SELECT max(n) FROM t; }
step refresh { BEGIN; REFRESH LIVE VIEW total; }
step replace { BEGIN; CREATE OR REPLACE LIVE VIEW total AS SELECT sum(-n) FROM t; }
step finish { COMMIT; }

session checker
setup { SET live_views.max_staleness = -1; }
step maintain { DO $$ BEGIN PERFORM live_views.wait(view) FROM live_views.status; END $$; }
step total { TABLE total; }
step largest { TABLE largest; }

permutation write write_too finish maintain total commit maintain total
permutation create write commit finish maintain largest
permutation write create finish commit maintain largest
permutation refresh write commit finish maintain total
permutation replace write commit finish maintain total
