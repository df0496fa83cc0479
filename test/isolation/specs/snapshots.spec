# A view agrees with its table under every isolation level, whenever the snapshot was taken.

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
step maintain { DO $$ BEGIN PERFORM live_views.wait('total'); END $$; }

session reader
step committed { BEGIN ISOLATION LEVEL READ COMMITTED; SELECT; }
step repeatable { BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT; }
step serializable { BEGIN ISOLATION LEVEL SERIALIZABLE; SELECT; }
step own_write { INSERT INTO t VALUES (100); }
step read { SELECT sum AS in_view, (SELECT sum(n) FROM t) AS in_table FROM total; }
teardown { COMMIT; }

permutation committed write read commit read
permutation repeatable write commit maintain read
permutation write commit repeatable maintain read
permutation serializable write commit maintain read
permutation committed own_write write commit read
permutation repeatable own_write write commit maintain read
