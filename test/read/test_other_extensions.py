"""Live views beside other libraries that have hooks, loaded before ours or after it."""

import os
import shlex
import subprocess
from pathlib import Path

import psycopg
import pytest

from conftest import SETTINGS
from harness.installation import REPOSITORY
from harness.server import temporary_server
from plan.test_cases import CASES, run_case

# With these settings each looks at every statement.
LIBRARIES = {
    "hook_checker": {},
    "pgaudit": {"pgaudit.log": "all", "pgaudit.log_relation": "on", "pgaudit.log_rows": "on"},
    "pg_stat_statements": {"pg_stat_statements.track": "all",
                           "pg_stat_statements.track_planning": "on"},
    "auto_explain": {"auto_explain.log_min_duration": 0, "auto_explain.log_analyze": "on",
                     "auto_explain.log_verbose": "on", "auto_explain.log_nested_statements": "on"},
    "pg_qualstats": {"pg_qualstats.sample_rate": 1},
    "pg_wait_sampling": {},
}
ORDERS = ["before", "after"]
TOGETHER = [f"all {order}" for order in ORDERS]
ALONE = [pytest.param(f"{name} {order}", marks=pytest.mark.slow)
         for name in LIBRARIES for order in ORDERS]
QUICK_CASES = {"exists-duplicates", "now-in-data", "partition-lifecycle", "shadowed-table"}
TABLE = "CREATE TABLE t (k int PRIMARY KEY, n int); INSERT INTO t VALUES (1, 1), (2, 1), (3, 2);"


@pytest.fixture(scope="module")
def installed(installation):
    """Builds hook_checker, and gives the names of the libraries that this server has."""
    def directory(option):
        return subprocess.check_output([installation.pg_config, option], text=True).strip()

    libraries = Path(f"{installation.root}{directory('--pkglibdir')}")
    subprocess.run([*shlex.split(os.environ.get("CXX", "g++")), "-std=c++20", "-shared", "-fPIC",
                    "-Wall", "-Wextra", "-Werror", f"-I{REPOSITORY}/src",
                    "-isystem", directory("--includedir-server"),
                    "-idirafter", directory("--includedir"),
                    "-idirafter", REPOSITORY / "src/pg/fallback",
                    REPOSITORY / "test/read/hook_checker/hook_checker.cpp",
                    "-o", libraries / "hook_checker.so"],
                   check=True)
    (libraries / "hook_checker.so").chmod(0o755)
    return [name for name in LIBRARIES if (libraries / f"{name}.so").exists()]


@pytest.fixture(scope="module", params=TOGETHER + ALONE)
def shared_server(request, installation, installed):
    """Takes the place of the usual one, beneath `db`."""
    which, order = request.param.split()
    names = [name for name in installed if which in (name, "all")]
    if not names:
        pytest.skip(f"this server has no {which}")
    preloaded = [*names, "live_views"] if order == "before" else ["live_views", *names]
    settings = {key: value for name in names for key, value in LIBRARIES[name].items()}
    with temporary_server({**SETTINGS, **settings, "shared_preload_libraries": ",".join(preloaded)},
                          installation) as server:
        yield server


def need(db, library):
    if library not in db.value("SHOW shared_preload_libraries"):
        pytest.skip(f"this is about {library}")


@pytest.mark.parametrize("case", [
    pytest.param(case, id=case.stem, marks=[] if case.stem in QUICK_CASES else pytest.mark.slow)
    for case in CASES])
def test_case(db, case):
    run_case(db, case)


def test_every_command_and_kind_of_read(db):
    if "pgaudit" in db.value("SHOW shared_preload_libraries"):
        db.execute("CREATE EXTENSION pgaudit")  # For its event triggers.
    db.execute(f"""{TABLE}
        CREATE FUNCTION half(n int) RETURNS int IMMUTABLE LANGUAGE plpgsql
          AS 'BEGIN RETURN (SELECT n / 2); END';
        CREATE LIVE VIEW v AS SELECT n, count(*) FROM t GROUP BY n;
        CREATE UNIQUE INDEX ON v (n);
        CREATE LIVE VIEW above AS SELECT half(v.n), half(4) AS two, k FROM v JOIN t USING (n);
        CREATE LIVE VIEW recomputed AS SELECT DISTINCT n::text::tsvector FROM t""")
    for command in [
            "INSERT INTO t VALUES (4, 3)", "REFRESH LIVE VIEW v",
            "REFRESH LIVE VIEW CONCURRENTLY v", "COMMENT ON LIVE VIEW v IS 'counts'",
            "CREATE OR REPLACE LIVE VIEW v AS SELECT n, count(*), max(k) FROM t GROUP BY n",
            "SELECT live_views.pause('v')", "SELECT live_views.resume('v')",
            "SELECT * FROM live_views.explain('v')", "SELECT * FROM live_views.verify('above')",
            "SELECT * FROM live_views.subscribe('v', wait => '0')", "VACUUM FULL v"]:
        db.execute(command)
        for view in ["above", "recomputed"]:
            db.assert_read_equals_query(view)
        if "pause" not in command:
            for view in ["v", "above", "recomputed"]:
                db.assert_stored_equals_query(view)
    db.assert_incremental("above")

    # A transaction's own writes make it plan each read again.
    db.execute("PREPARE total AS SELECT sum(count) FROM v; EXECUTE total")
    db.execute("BEGIN; INSERT INTO t VALUES (5, 3)")
    assert db.value("EXECUTE total") == 5
    db.assert_read_equals_query("above")
    assert "Live View Query" in str(db.rows("EXPLAIN ANALYZE TABLE v"))
    db.execute("DECLARE open_rows CURSOR FOR TABLE above")
    with db.connection.cursor().copy("COPY v TO STDOUT") as rows:
        assert len(list(rows)) == 3
    assert len(db.rows("FETCH ALL open_rows")) == 5
    db.execute("COMMIT; DROP LIVE VIEW v CASCADE")


@pytest.mark.parametrize("table", ["elsewhere", "parent", "through_function()"])
def test_a_table_whose_rows_are_elsewhere_is_refused(db, table):
    need(db, "hook_checker")
    db.execute("""CREATE TABLE parent (n int); CREATE TABLE elsewhere () INHERITS (parent);
                  CREATE FUNCTION through_function() RETURNS SETOF int STABLE LANGUAGE sql
                    AS 'SELECT n FROM public.elsewhere'""")
    with pytest.raises(psycopg.errors.FeatureNotSupported, match='read table "elsewhere"'):
        db.execute(f"CREATE LIVE VIEW v AS SELECT count(*) FROM {table}")


def test_a_table_whose_rows_move_elsewhere_is_refused_from_then_on(db):
    need(db, "hook_checker")
    db.server.log.expect('read table "elsewhere"')
    db.execute(f"""{TABLE} CREATE LIVE VIEW v AS SELECT sum(n) FROM t;
        CREATE FUNCTION move_elsewhere(regclass) RETURNS void LANGUAGE c AS 'hook_checker'""")
    db.wait("v")
    with db.stopped_worker("dataflow"), db.setting("live_views.max_read_wait", 10):
        db.execute("SELECT move_elsewhere('t')")
        with pytest.raises(psycopg.errors.FeatureNotSupported, match='read table "elsewhere"'):
            db.rows("TABLE v")
    with pytest.raises(psycopg.errors.FeatureNotSupported, match='read table "elsewhere"'):
        db.wait("v")
    assert db.status("v")["state"] == "error"
    db.execute("ALTER TABLE elsewhere RENAME TO t; INSERT INTO t VALUES (4, 4)")
    db.assert_stored_equals_query("v")


def test_a_view_is_recomputed_if_another_extension_shapes_its_plan(db):
    need(db, "hook_checker")
    db.execute("CREATE TABLE steered (n int); CREATE LIVE VIEW v AS SELECT count(*) FROM steered")
    db.execute("INSERT INTO steered VALUES (1)")
    db.assert_stored_equals_query("v")
    assert not db.status("v")["incremental"]


def test_a_library_that_a_session_loads_plans_a_read_again_too(private_db, installed):
    db = private_db()
    db.execute(f"{TABLE} CREATE LIVE VIEW v AS SELECT n, count(*) FROM t GROUP BY n")
    db.wait("v")
    db.execute("PREPARE early AS SELECT sum(count) FROM v")
    db.execute("LOAD 'hook_checker'")
    db.execute("BEGIN; INSERT INTO t VALUES (4, 3)")
    assert db.value("EXECUTE early") == 4
    db.assert_read_equals_query("v")
    db.execute("COMMIT")
