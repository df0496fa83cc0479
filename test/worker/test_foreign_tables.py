"""Foreign tables are polled, and the rest of a view stays incremental."""

import psycopg
import pytest

from harness.server import wait_until

QUERY = "SELECT name, sum(amount) FROM sales JOIN rates USING (code) WHERE rate > 1 GROUP BY 1"


@pytest.fixture
def remote(db):
    """The foreign server is this very database."""
    socket = db.value("SHOW unix_socket_directories")
    db.execute(f"""
        CREATE EXTENSION postgres_fdw;
        CREATE SERVER other FOREIGN DATA WRAPPER postgres_fdw
          OPTIONS (host '{socket}', port '{db.value("SHOW port")}', dbname '{db.name}',
                   application_name 'polling');
        CREATE USER MAPPING FOR CURRENT_USER SERVER other OPTIONS (user 'postgres');
        CREATE TABLE source (code int, name text, rate int, unused text);
        INSERT INTO source SELECT i, 'n' || i % 3, i % 4 FROM generate_series(1, 40) i;
        CREATE FOREIGN TABLE rates (code int, name text, rate int, unused text)
          SERVER other OPTIONS (table_name 'source');
        CREATE TABLE sales AS SELECT i % 40 AS code, i AS amount FROM generate_series(1, 200) i""")
    return db


def wait_for_poll(db, view):
    def is_right():
        with db.setting("live_views.max_staleness", -1):
            return db.multiset(f"TABLE {view}") == db.multiset(db.definition(view))

    wait_until(is_right, "the next poll")


def test_without_an_interval_it_is_refused(remote):
    with pytest.raises(psycopg.errors.FeatureNotSupported) as error:
        remote.execute(f"CREATE LIVE VIEW v AS {QUERY}")
    assert "refresh_interval" in error.value.diag.message_hint
    with pytest.raises(psycopg.errors.InvalidParameterValue):
        remote.execute(f"CREATE LIVE VIEW v WITH (refresh_interval = 'soon') AS {QUERY}")


def test_local_changes_need_no_poll(remote):
    remote.execute(f"CREATE LIVE VIEW v WITH (refresh_interval = '1h') AS {QUERY}")
    remote.assert_incremental("v")
    assert remote.value("SHOW live_views.refresh_interval") == "0"
    assert remote.value(
        "SELECT rows FROM live_views.explain('v') WHERE operator = 'Foreign Table'") == 20
    remote.execute("UPDATE sales SET amount = 0 WHERE code < 9")
    remote.assert_stored_equals_query("v")
    before = remote.stored("v")
    remote.execute("DELETE FROM source")
    assert remote.stored("v") == before


@pytest.mark.parametrize("query", [QUERY, "SELECT name::tsvector, count(*) FROM rates GROUP BY 1"])
def test_remote_changes_arrive(remote, query):
    remote.execute(f"CREATE LIVE VIEW v WITH (refresh_interval = '50ms') AS {query}")
    remote.wait("v")
    remote.execute("UPDATE source SET rate = 3 - rate; DELETE FROM source WHERE code % 5 = 0")
    wait_for_poll(remote, "v")


def test_a_failed_poll_is_the_error_of_the_view_until_one_succeeds(remote):
    remote.execute(f"CREATE LIVE VIEW v WITH (refresh_interval = '50ms') AS {QUERY}")
    remote.wait("v")
    remote.execute("ALTER TABLE source RENAME TO away")
    wait_until(lambda: remote.status("v")["state"] == "error", "the poll to fail")
    with pytest.raises(psycopg.errors.UndefinedTable):
        remote.rows("TABLE v")
    remote.execute("DELETE FROM away WHERE code > 20; ALTER TABLE away RENAME TO source")
    wait_until(lambda: remote.status("v")["state"] == "live", "the poll to succeed")
    remote.assert_stored_equals_query("v")


def test_a_file_is_followed(db):
    path = db.server.data / "prices.csv"
    path.write_text("1,10\n2,20\n")
    db.execute(f"""
        CREATE EXTENSION file_fdw;
        CREATE SERVER files FOREIGN DATA WRAPPER file_fdw;
        CREATE FOREIGN TABLE prices (id int, price int)
          SERVER files OPTIONS (filename '{path}', format 'csv');
        CREATE LIVE VIEW v WITH (refresh_interval = '50ms') AS SELECT sum(price) FROM prices""")
    db.wait("v")
    with path.open("a") as file:
        file.write("3,5\n")
    wait_for_poll(db, "v")
    assert db.value("TABLE v") == 35


def test_under_another_role_s_view_that_role_s_mapping_is_used(remote):
    role = f"{remote.name}_reader"
    remote.execute(f"""
        CREATE ROLE {role};
        CREATE VIEW lent AS SELECT code, rate FROM rates;
        GRANT SELECT ON lent TO {role};
        GRANT CREATE ON SCHEMA public TO {role};
        SET ROLE {role};
        CREATE LIVE VIEW v WITH (refresh_interval = '50ms') AS SELECT sum(rate) FROM lent;
        RESET ROLE""")
    remote.wait("v")
    remote.execute("UPDATE source SET rate = 7")
    wait_for_poll(remote, "v")
