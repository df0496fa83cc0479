"""An ordinary role can use live views, and gains nothing by it."""

import psycopg
import pytest

from harness.database import Database
from harness.server import wait_until
from shop import assert_right, failure

DENIED = psycopg.errors.InsufficientPrivilege


@pytest.fixture
def role(db):
    """Gives sessions of new ordinary roles. `db` stays the superuser, who owns the table."""
    db.execute("""CREATE TABLE notes (author name, body text, n int);
                  INSERT INTO notes VALUES ('nobody', 'secret', 1);
                  GRANT CREATE ON SCHEMA public TO PUBLIC""")

    def log_in(name):
        session = db.session()
        session.role = f"{name}_{db.name}"
        db.execute(f"CREATE ROLE {session.role}")
        session.execute(f"SET SESSION AUTHORIZATION {session.role}")
        return session

    return log_in


@pytest.fixture
def owner(db, role):
    session = role("owner")
    db.execute(f"GRANT SELECT ON notes TO {session.role}")
    db.execute("INSERT INTO notes VALUES (%s, 'mine', 2)", [session.role])
    return session


def test_a_view_needs_the_right_to_read_its_sources(db, role):
    user = role("user")
    failure(user, "CREATE LIVE VIEW v AS TABLE notes", DENIED)
    db.execute(f"GRANT SELECT (n) ON notes TO {user.role}")
    failure(user, "CREATE LIVE VIEW v AS SELECT body FROM notes", DENIED)
    user.execute("CREATE LIVE VIEW v AS SELECT n FROM notes")
    db.execute("UPDATE notes SET n = 5")
    assert_right(user, ["v"])


def test_a_reader_needs_only_the_right_to_read_the_view(db, role, owner):
    reader = role("reader")
    owner.execute("CREATE LIVE VIEW v AS SELECT sum(n) FROM notes")
    for isolation in ["read committed", "serializable"]:
        reader.execute(f"SET default_transaction_isolation = '{isolation}'")
        owner.execute(f"REVOKE SELECT ON v FROM {reader.role}")
        failure(reader, "TABLE v", DENIED)
        owner.execute(f"GRANT SELECT ON v TO {reader.role}")
        assert reader.value("TABLE v") == 3
    for command in ["REFRESH LIVE VIEW v", "DROP LIVE VIEW v", "SELECT live_views.pause('v')",
                    "CREATE OR REPLACE LIVE VIEW v AS SELECT 1::bigint AS sum",
                    "SECURITY LABEL FOR live_views ON MATERIALIZED VIEW v IS 'TimeZone=UTC'"]:
        failure(reader, command, DENIED)


def test_a_stranger_learns_no_data(db, role, owner):
    stranger = role("stranger")
    owner.execute("CREATE LIVE VIEW v AS SELECT body::int FROM notes WHERE n > 5")
    db.execute("UPDATE notes SET n = 9 WHERE body = 'secret'")
    wait_until(lambda: owner.status("v")["state"] == "error", "the view to fail")
    assert "secret" in owner.status("v")["error"]
    assert "secret" not in str(stranger.rows("TABLE live_views.status"))
    for query in ["v", "live_views.verify('v')", "live_views.explain('v')",
                  "live_views.subscribe('v')", "live_views.wait('v')"]:
        assert "secret" not in failure(stranger, f"SELECT * FROM {query}", DENIED).message_primary


def test_a_stranger_can_neither_read_nor_change_the_change_log(db, role, owner):
    stranger = role("stranger")
    owner.execute("CREATE LIVE VIEW v AS SELECT body FROM notes")
    owner.execute("SELECT live_views.create_subscription('s', 'v')")
    db.execute("UPDATE notes SET body = body || '!'")
    owner.wait("v")
    for statement in ["TABLE live_views.change_log", "DELETE FROM live_views.change_log",
                      "DELETE FROM live_views.subscription_places"]:
        failure(stranger, statement, DENIED)
    for (name,) in stranger.rows(
            """SELECT oid::regclass::text FROM pg_class WHERE relkind IN ('r', 'v')
               AND relnamespace = 'live_views'::regnamespace
               AND has_table_privilege(oid, 'SELECT')"""):
        assert "secret" not in str(stranger.rows(f"TABLE {name}")), name


def test_row_security_applies_to_the_owner(db, owner):
    owner.execute("CREATE LIVE VIEW v AS SELECT body FROM notes")
    assert owner.stored("v").total() == 2
    for change, visible in [
            ("ALTER TABLE notes ENABLE ROW LEVEL SECURITY", []),
            ("CREATE POLICY own ON notes USING (author = current_user)", ["(mine)"]),
            ("INSERT INTO notes SELECT author, body || '!' FROM notes", ["(mine!)", "(mine)"]),
            ("ALTER POLICY own ON notes USING (n = 1)", ["(secret)"]),
            (f"ALTER ROLE {owner.role} BYPASSRLS", ["(mine!)", "(mine)", "(secret!)", "(secret)"]),
            (f"ALTER ROLE {owner.role} NOBYPASSRLS", ["(secret)"])]:
        db.execute(change)
        assert sorted(db.multiset("TABLE v")) == visible, change
        assert sorted(owner.stored("v")) == visible, change


def test_two_owners_share_no_rows(db, role, owner):
    other = role("other")
    db.execute(f"""GRANT SELECT ON notes TO {other.role};
                   ALTER TABLE notes ENABLE ROW LEVEL SECURITY;
                   CREATE POLICY own ON notes USING (author = current_user)""")
    query = "SELECT a.body, count(*) FROM notes a JOIN notes b USING (n) GROUP BY 1"
    owner.execute(f"CREATE LIVE VIEW first AS {query}")
    other.execute(f"CREATE LIVE VIEW second AS {query}")
    db.execute("INSERT INTO notes VALUES (%s, 'theirs', 2)", [other.role])
    assert_right(owner, ["first"])
    assert_right(other, ["second"])
    db.execute(f"ALTER LIVE VIEW first OWNER TO {other.role}")
    assert other.stored("first") == other.stored("second")


def test_a_function_sees_no_row_behind_a_barrier(db, role):
    user = role("user")
    db.execute(f"""CREATE VIEW open_notes WITH (security_barrier) AS
                     SELECT body FROM notes WHERE n > 1;
                   GRANT SELECT ON open_notes TO {user.role}""")
    user.execute("""CREATE FUNCTION picky(body text) RETURNS bool IMMUTABLE COST 0.001
                    LANGUAGE plpgsql AS $$ BEGIN ASSERT body <> 'secret'; RETURN true; END $$;
                    CREATE LIVE VIEW v AS SELECT * FROM open_notes WHERE picky(body)""")
    user.wait("v")
    db.execute("INSERT INTO notes VALUES ('a', 'secret', 0), ('b', 'open', 2)")
    assert list(user.stored("v")) == ["(open)"]


@pytest.mark.parametrize("through_group", [False, True])
def test_a_revoked_right_stops_the_view_until_it_is_granted_again(db, role, through_group):
    user, group = role("user"), role("group")
    db.execute(f"GRANT SELECT ON notes TO {group.role}")
    right = group.role if through_group else "SELECT ON notes"
    db.execute(f"GRANT {right} TO {user.role}")
    user.execute("CREATE LIVE VIEW v AS SELECT body FROM notes")
    user.wait("v")
    db.execute(f"REVOKE {right} FROM {user.role}")
    db.execute("INSERT INTO notes (body) VALUES ('later')")
    failure(user, "TABLE v", DENIED)
    wait_until(lambda: user.status("v")["state"] == "error", "the view to stop")
    with user.setting("live_views.max_staleness", -1):
        try:
            assert ("later",) not in user.rows("TABLE v")
        except DENIED:
            pass
    db.execute(f"GRANT {right} TO {user.role}")
    assert_right(user, ["v"])


def test_a_revoked_function_stops_the_view(db, owner):
    db.execute("""CREATE FUNCTION reveal(int) RETURNS text IMMUTABLE LANGUAGE plpgsql AS
                    $$ BEGIN RETURN 'answer ' || $1; END $$""")
    owner.execute("CREATE LIVE VIEW v AS SELECT reveal(n) FROM notes")
    before = owner.stored("v")
    db.execute("REVOKE EXECUTE ON FUNCTION reveal FROM PUBLIC")
    db.execute("INSERT INTO notes (n) VALUES (3)")
    failure(owner, "TABLE v", DENIED)
    failure(owner, "SELECT live_views.wait('v')", DENIED)
    with owner.setting("live_views.max_staleness", -1):
        assert owner.multiset("TABLE v") == before
    db.execute(f"GRANT EXECUTE ON FUNCTION reveal TO {owner.role}")
    assert_right(owner, ["v"])


def test_forced_row_security_applies_to_the_tables_own_owner(db, owner):
    db.execute(f"ALTER TABLE notes OWNER TO {owner.role}")
    owner.execute("""ALTER TABLE notes ENABLE ROW LEVEL SECURITY;
                     CREATE POLICY own ON notes USING (author = current_user);
                     CREATE LIVE VIEW v AS SELECT body FROM notes""")
    for change, visible in [("FORCE", ["(mine)"]), ("NO FORCE", ["(mine)", "(secret)"])]:
        owner.execute(f"ALTER TABLE notes {change} ROW LEVEL SECURITY")
        assert sorted(db.multiset("TABLE v")) == visible
        assert sorted(owner.stored("v")) == visible


def test_a_view_in_between_lends_its_rights_unless_it_is_the_invokers(db, role):
    user = role("user")
    db.execute(f"""CREATE VIEW lent AS SELECT n FROM notes; GRANT SELECT ON lent TO {user.role}""")
    user.execute("CREATE LIVE VIEW v AS TABLE lent")
    assert_right(user, ["v"])
    db.execute("ALTER VIEW lent SET (security_invoker)")
    db.execute("INSERT INTO notes (n) VALUES (9)")
    failure(user, "TABLE v", DENIED)
    failure(user, "SELECT live_views.wait('v')", DENIED)
    with user.setting("live_views.max_staleness", -1):
        assert user.rows("TABLE v") == [(1,)]


def test_a_reader_of_one_column_learns_nothing_of_the_others(db, role, owner):
    reader = role("reader")
    owner.execute(f"""CREATE LIVE VIEW v AS SELECT n, body FROM notes;
                      GRANT SELECT (n) ON v TO {reader.role}""")
    assert reader.value("SELECT sum(n) FROM v") == 3
    for query in ["v", "live_views.verify('v')", "live_views.explain('v')",
                  "live_views.subscribe('v')"]:
        failure(reader, f"SELECT * FROM {query}", DENIED)
    reader.execute("SET default_transaction_isolation = serializable")
    assert reader.value("SELECT sum(n) FROM v") == 3
    failure(reader, "SELECT n FROM v WHERE body = 'secret'", DENIED)


def test_functions_run_as_the_owner_with_a_safe_search_path(db, owner):
    owner.execute("""
        CREATE FUNCTION context(int) RETURNS text IMMUTABLE LANGUAGE plpgsql AS
          $$ BEGIN RETURN current_user || ' ' || current_setting('search_path'); END $$;
        CREATE LIVE VIEW v AS SELECT DISTINCT context(n) FROM notes""")
    expected = [(f"{owner.role} pg_catalog, pg_temp",)]
    db.execute("BEGIN; UPDATE notes SET n = n + 1")
    assert db.rows("TABLE v") == expected
    db.execute("COMMIT")
    db.wait("v")
    assert db.rows("TABLE v") == expected
    assert db.rows("SELECT * FROM live_views.verify('v')") == []
    db.execute("BEGIN; REFRESH LIVE VIEW v; SET LOCAL live_views.max_staleness = -1")
    assert db.rows("TABLE v") == expected
    assert db.value("SHOW search_path") == '"$user", public'
    db.execute("COMMIT")


def test_the_right_to_maintain_a_view_allows_a_refresh_and_no_more(db, since, role, owner):
    since(17)
    keeper = role("keeper")
    owner.execute(f"""CREATE LIVE VIEW v AS SELECT body, current_user FROM notes;
                      CREATE UNIQUE INDEX ON v (body); GRANT MAINTAIN ON v TO {keeper.role}""")
    for command in ["REFRESH LIVE VIEW v", "REFRESH LIVE VIEW CONCURRENTLY v", "VACUUM FULL v"]:
        keeper.execute(command)
        db.execute("UPDATE notes SET body = body || '!'")
        assert_right(owner, ["v"])
    for command in ["TABLE v", "SELECT live_views.pause('v')",
                    "CREATE OR REPLACE LIVE VIEW v AS SELECT ''::text AS body, current_user"]:
        failure(keeper, command, DENIED)


@pytest.mark.parametrize("version, change", [
    (15, "CREATE ROLE {grantor}_link IN ROLE {readers} ROLE {owner}"),
    (16, "DROP OWNED BY {grantor}")])
def test_a_membership_that_changes_in_another_database(db, since, role, owner, version, change):
    since(version)
    names = {"owner": owner.role, "readers": role("readers").role, "grantor": role("grantor").role}
    db.execute("""ALTER TABLE notes ENABLE ROW LEVEL SECURITY;
                  CREATE POLICY reading ON notes TO {readers} USING (true);
                  GRANT {readers} TO {grantor} WITH ADMIN OPTION""".format(**names))
    if change.startswith("DROP"):
        db.execute("GRANT {readers} TO {owner} GRANTED BY {grantor}".format(**names))
    owner.execute("CREATE LIVE VIEW v AS SELECT body FROM notes")
    before = owner.stored("v")
    with db.stopped_worker("dataflow"), Database(db.server) as elsewhere:
        elsewhere.execute(change.format(**names))
        owner.execute("SET live_views.max_read_wait = '10ms'")
        assert owner.multiset("TABLE v") != before
    assert_right(owner, ["v"])


def test_a_function_cannot_leave_the_owners_role(db, owner):
    owner.execute("""
        CREATE FUNCTION reset_role(n int) RETURNS name IMMUTABLE LANGUAGE plpgsql AS $$ BEGIN
          IF n = 9 THEN PERFORM set_config('session_authorization', 'postgres', false); END IF;
          RETURN current_user; END $$;
        CREATE LIVE VIEW v AS SELECT reset_role(n) FROM notes""")
    owner.wait("v")
    db.execute("UPDATE notes SET n = 9")
    failure(db, "TABLE v", DENIED)
    wait_until(lambda: owner.status("v")["state"] == "error", "the view to fail")


def test_the_output_plugin_serves_no_one_else(db):
    failure(db, "SELECT pg_create_logical_replication_slot('mine', 'live_views', true)",
            psycopg.errors.FeatureNotSupported)
