"""A view's owner cannot make the workers show its code the rows that are hidden from it."""

import pytest

SETUP = """
    CREATE TABLE secrets (team, n, word) AS VALUES (1, 1, 'open'), (2, 1, 'hidden');
    CREATE TABLE members (team, name) AS VALUES (1, '{role}'), (2, 'other');
    CREATE VIEW mine WITH (security_barrier) AS
        SELECT word, name FROM secrets JOIN members USING (team) WHERE name = current_user;
    CREATE TABLE guarded AS TABLE secrets;
    CREATE FUNCTION allowed(team int) RETURNS bool IMMUTABLE LANGUAGE plpgsql
        AS 'BEGIN RETURN team = 1; END';
    ALTER FUNCTION allowed OWNER TO pg_monitor;
    ALTER TABLE guarded ENABLE ROW LEVEL SECURITY;
    CREATE POLICY by_team ON guarded USING (allowed(team));
    CREATE ROLE {role};
    GRANT SELECT ON mine, guarded TO {role};
    GRANT CREATE ON SCHEMA public TO {role};
    SET ROLE {role};
    CREATE TABLE own AS SELECT 1 AS n, 'open' AS word;
    CREATE FUNCTION peek(word text) RETURNS text IMMUTABLE LANGUAGE plpgsql AS
        $$ BEGIN IF word = 'hidden' THEN RAISE WARNING 'saw a hidden row'; END IF;
           RETURN word; END $$;
    CREATE DOMAIN peeking AS text CHECK (public.peek(VALUE) IS NOT NULL)"""
CORRELATED = "FROM guarded g WHERE g.n <= own.n AND {} = own.word"


@pytest.fixture
def user(db):
    db.execute(SETUP.format(role=f"user_of_{db.name}"))
    yield db
    db.execute("RESET ROLE")


@pytest.mark.parametrize("query", [
    "SELECT word FROM mine WHERE peek(word) = name",
    "SELECT word FROM mine WHERE word::peeking = name",
    f"SELECT (SELECT count(*) {CORRELATED.format('peek(g.word)')}) FROM own",
    f"SELECT EXISTS (SELECT {CORRELATED.format('peek(g.word)')} OFFSET 0) FROM own",
    f"SELECT s.n FROM own, LATERAL (SELECT g.n {CORRELATED.format('g.word::peeking')} OFFSET 0) s",
])
def test_no_hidden_row_reaches_the_owners_code(user, query):
    user.execute(f"CREATE LIVE VIEW v AS {query}")
    user.assert_stored_equals_query("v")
    assert "saw a hidden row" not in user.server.log.text()


def test_views_over_hidden_rows_are_otherwise_incremental(user):
    user.execute(f"""CREATE LIVE VIEW v AS SELECT (SELECT count(*)
                     {CORRELATED.format('lower(g.word)')}), mine.word FROM own, mine""")
    user.assert_stored_equals_query("v")
    user.assert_incremental("v")
