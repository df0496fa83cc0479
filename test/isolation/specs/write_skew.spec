# A serializable read of a view is a read of its sources, so write skew through it is detected.

setup
{
  CREATE TABLE doctors (id int PRIMARY KEY, on_call bool);
  INSERT INTO doctors VALUES (1, true), (2, true);
  CREATE LIVE VIEW on_call AS SELECT count(*) FROM doctors WHERE on_call;
}
setup { SELECT live_views.wait('on_call'); }
teardown { DROP TABLE doctors CASCADE; }

session first
step look1 { BEGIN ISOLATION LEVEL SERIALIZABLE; TABLE on_call; }
step leave1 { UPDATE doctors SET on_call = false WHERE id = 1; }
step commit1 { COMMIT; }

session second
step look2 { BEGIN ISOLATION LEVEL SERIALIZABLE; TABLE on_call; }
step leave2 { UPDATE doctors SET on_call = false WHERE id = 2; }
step commit2 { COMMIT; }
step count { TABLE on_call; }

permutation look1 look2 leave1 leave2 commit1 commit2 count
