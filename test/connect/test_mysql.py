import random
import threading

import pytest

from connect.mysql_server import PASSWORD, MysqlServer
from harness.server import wait_until

# A MySQL type, then pairs of a literal and the text that PostgreSQL must show for it.
VALUES = [
    ("tinyint", "-128", "-128"), ("tinyint unsigned", "255", "255"),
    ("smallint unsigned", "65535", "65535"), ("mediumint", "-8388608", "-8388608"),
    ("int(5) unsigned zerofill", "4294967295", "4294967295", "7", "7"),
    ("bigint", str(-2**63), str(-2**63)), ("bigint unsigned", str(2**64 - 1), str(2**64 - 1)),
    ("decimal(30,12)", "-123456789012345678.000000000901", "-123456789012345678.000000000901",
     "0.5", "0.500000000000"),
    ("decimal(4,0)", "-1", "-1", "0", "0"), ("decimal(2,2)", "-.05", "-0.05"),
    ("float", "1.2345678", "1.2345678", "-1e-30", "-1e-30"), ("float(7,2)", "1.1", "1.1"),
    ("double", "0.1e0 + 0.2e0", "0.30000000000000004", "1e300", "1e+300"),
    ("bit(1)", "1", "1"), ("bit(64)", str(2**64 - 1), str(2**64 - 1)), ("bit(9)", "257", "257"),
    ("year", "2155", "2155", "0", "0"),
    ("date", "'9999-12-31'", "9999-12-31", "'0000-00-00'", None),
    ("time", "'-838:59:59'", "-838:59:59"),
    ("time(1)", "'-00:00:01.5'", "-00:00:01.5"), ("time(4)", "'-10:00:00.0001'", "-10:00:00.0001"),
    ("time(6)", "'-00:00:00.000001'", "-00:00:00.000001", "'100:01:02.3'", "100:01:02.3"),
    ("datetime", "'1000-01-01 23:59:59'", "1000-01-01 23:59:59", "'0000-00-00'", None),
    ("datetime(3)", "'2024-02-29 01:02:03.004'", "2024-02-29 01:02:03.004"),
    ("timestamp(6) NULL", "'2038-01-19 03:14:07.999999'", "2038-01-19 03:14:07.999999+00",
     "'0000-00-00'", None),
    ("char(100)", "'é😀 '", "é😀"), ("char(2)", "''", ""), ("varchar(3)", r"'\\N\t'", "\\N\t"),
    ("varchar(300) CHARACTER SET latin1", "'€é'", "€é", "x'81'", "\x81"),
    ("tinytext CHARACTER SET utf16", "'a😀'", "a😀"),
    ("longtext", "repeat('ab', 50000)", "ab" * 50000),
    ("binary(4)", "x'0100'", r"\x01000000"), ("blob", "x'00ff'", r"\x00ff"),
    (r"enum('a', 'it''s, \\ é')", "2", "it's, \\ é", "0", ""),
    ("set('a', 'b', 'c')", "'c,a'", "a,c", "''", ""),
    ("point", "point(0, 0)", r"\x000000000101000000" + "0" * 32),
]


def mirror_both_ways(db, program, mysql, columns, rows):
    """Loads the rows by the snapshot, and again by the log. Yields the texts of each time."""
    names = [f"c{i}" for i in range(len(columns))]
    mysql.execute("CREATE TABLE t (id int PRIMARY KEY, "
                  + ", ".join(map(" ".join, zip(names, columns))) + ")")
    for first in [0, 100]:
        mysql.execute(*(f"INSERT INTO t VALUES ({first + i}, {', '.join(row)})"
                        for i, row in enumerate(rows)))
        if first:
            mysql.execute("UPDATE t SET id = id + 100 WHERE id >= 100")
        assert "again" not in program.succeeds(*mysql.source("shop.t", "--once")).stderr
        texts = ", ".join(f"{name}::text" for name in names)
        yield db.rows(f"SELECT {texts} FROM t WHERE id >= {first} ORDER BY id")


def test_each_type_comes_alike_from_the_snapshot_and_from_the_log(db, program, mysql):
    padded = [(*entry, "NULL", None, "NULL", None) for entry in VALUES]
    rows = [[entry[i] for entry in padded] for i in (1, 3, 5)]
    expected = [tuple(entry[i] for entry in padded) for i in (2, 4, 6)]
    for texts in mirror_both_ways(db, program, mysql, [entry[0] for entry in VALUES], rows):
        assert texts == expected


def test_json_comes_alike_from_the_snapshot_and_from_the_log(db, program, mysql):
    documents = [
        "'null'", "'\"é\\\\n\"'", "'{}'", "'18446744073709551615'",
        """'{"a": [true, false, null, -1, 70000, -5000000000, 1.5, 100000.0, 1e20]}'""",
        """'{"": {"b": []}}'""",
        "json_array(repeat('x', 70000), 70000, json_object('k', -70000))",
        "json_array(1.50, date '2024-02-01', time '-01:02:03.5', timestamp '2024-02-01 01:02:03')"]
    snapshot, log = mirror_both_ways(db, program, mysql, ["json"], [[text] for text in documents])
    assert snapshot == log and len(set(log)) == len(documents)


@pytest.fixture
def following(db, program, mysql):
    """A running source, and a function that waits for it and compares."""
    mysql.execute("""CREATE TABLE t (id int PRIMARY KEY, n int, twice int AS (2 * n) VIRTUAL)""",
                  "CREATE TABLE other (id int PRIMARY KEY)", "INSERT INTO t (id, n) VALUES (1, 1)")
    program.start(*mysql.source("shop.t", "--skip-unknown-fields"))
    program.wait_until(program.rows_loaded, "the snapshot")

    def assert_equal():
        db.execute("SELECT live_views.wait_for_source('t', %s, %s)", mysql.log_position())
        query = "SELECT id, n, twice FROM t ORDER BY id"
        assert db.rows(query) == mysql.execute(query)

    return assert_equal


def test_ordinary_work_needs_no_new_snapshot(program, mysql, following):
    mysql.execute(
        "BEGIN", "UPDATE t SET id = 2", "SAVEPOINT a", "DELETE FROM t", "ROLLBACK TO a", "COMMIT",
        "FLUSH BINARY LOGS", "ANALYZE TABLE t", "CREATE INDEX i ON t (n)", "TRUNCATE other",
        "XA START 'x'", "INSERT INTO other VALUES (1)", "XA END 'x'", "XA PREPARE 'x'",
        "XA COMMIT 'x'", "XA START 'y'", "DELETE FROM t", "XA END 'y'", "XA PREPARE 'y'",
        "XA ROLLBACK 'y'", "REPLACE INTO t (id, n) VALUES (2, 5), (3, NULL)")
    following()
    assert "again" not in program.log()


def test_what_the_log_cannot_express_is_read_again(mysql, following):
    for statements in [
            ["TRUNCATE t"],
            ["ALTER TABLE t ADD x text FIRST", "INSERT INTO t (id, n) VALUES (2, 2)"],
            ["SET binlog_format = STATEMENT", "UPDATE t SET n = 3", "SET binlog_format = ROW"],
            ["SET binlog_row_image = MINIMAL", "UPDATE t SET n = 4", "SET binlog_row_image = FULL"],
            ["XA START 'x'", "UPDATE t SET n = 5", "XA END 'x'", "XA PREPARE 'x'", "XA COMMIT 'x'"],
            ["XA START 'x'", "UPDATE t SET n = 6", "XA END 'x'", "XA COMMIT 'x' ONE PHASE"],
            ["CREATE TABLE new LIKE t", "RENAME TABLE t TO old, new TO t"]]:
        mysql.execute(*statements)
        following()


def test_a_source_outlasts_the_server(mysql, following):
    mysql.stop()
    mysql.start()
    mysql.execute("USE shop", "UPDATE t SET n = 2")
    following()


def test_a_lost_log_is_made_up_for(db, program, mysql):
    mysql.execute("CREATE TABLE t (id int PRIMARY KEY)", "INSERT INTO t VALUES (1)")
    program.succeeds(*mysql.source("shop.t", "--once"))
    mysql.execute("UPDATE t SET id = 2",
                  "RESET MASTER" if mysql.is_mariadb else "RESET BINARY LOGS AND GTIDS")
    assert "again" in program.succeeds(*mysql.source("shop.t", "--once")).stderr
    assert db.rows("TABLE t") == [(2,)]


def test_a_widened_column_is_never_rounded(db, program, mysql):
    mysql.execute("CREATE TABLE t (id int PRIMARY KEY, price decimal(5, 1), at date)")
    program.succeeds(*mysql.source("shop.t", "--once"))
    mysql.execute("ALTER TABLE t MODIFY price decimal(9, 3), MODIFY at datetime",
                  "INSERT INTO t VALUES (1, 1.234, '2024-02-01 12:00')")
    assert "would round" in program.fails(*mysql.source("shop.t", "--once"))
    db.execute("ALTER TABLE t ALTER at TYPE timestamp")
    program.succeeds(*mysql.source("shop.t", "--once"))
    assert db.rows("TABLE t") == mysql.execute("SELECT * FROM t")


def test_what_cannot_be_followed_is_refused(db, program, mysql):
    mysql.execute(
        "CREATE TABLE t (id int PRIMARY KEY, n int)", "CREATE TABLE bag (n int)",
        "CREATE TABLE plain (id int PRIMARY KEY) ENGINE MyISAM",
        "CREATE TABLE child (id int PRIMARY KEY,"
        " FOREIGN KEY (id) REFERENCES t (id) ON DELETE CASCADE)")
    db.execute("""CREATE TABLE filled (id int PRIMARY KEY, n int); INSERT INTO filled VALUES (1);
                  CREATE TABLE narrow (id int PRIMARY KEY)""")
    for table, cause in [("bag", "no primary key"), ("plain", "InnoDB"), ("child", "foreign key"),
                         ("none", "does not exist"), ("t=filled", "did not load"),
                         ("t=narrow", 'no column for "n"')]:
        assert cause in program.fails(*mysql.source(f"shop.{table}")), table
    assert db.rows("TABLE filled") == [(1, None)]
    mysql.execute("SET GLOBAL binlog_row_image = MINIMAL")
    try:
        assert "binlog_row_image" in program.fails(*mysql.source("shop.t"))
    finally:
        mysql.execute("SET GLOBAL binlog_row_image = FULL")
    program.environment["MYSQL_PWD"] = "wrong"
    assert "Access denied" in program.fails(*mysql.source("shop.t"))


@pytest.mark.parametrize("secret", ["salary_note text", "salary_note text INVISIBLE"])
def test_a_column_without_a_grant_is_never_copied(db, program, mysql, secret):
    mysql.execute(f"CREATE TABLE staff (id int PRIMARY KEY, {secret}, name text)",
                  "REVOKE SELECT ON shop.* FROM replica@localhost",
                  "GRANT SELECT (id, name), SHOW VIEW ON shop.staff TO replica@localhost")
    arguments = mysql.source("shop.staff", "--once", "--skip-unknown-fields")
    try:
        assert "may not read all its columns" in program.fails(*arguments)
    finally:
        mysql.execute("DROP USER replica@localhost")


def test_a_column_can_be_left_out_of_the_copy(db, program, mysql):
    mysql.execute("CREATE TABLE staff (id int PRIMARY KEY, salary_note text, name text)")
    db.execute("CREATE TABLE staff (id int PRIMARY KEY, name text)")
    for number in (1, 2):
        mysql.execute(f"INSERT INTO staff VALUES ({number}, 'secret', 'bob')")
        program.succeeds(*mysql.source("shop.staff", "--once", "--skip-unknown-fields"))
    assert db.rows("TABLE staff ORDER BY 1") == [(1, "bob"), (2, "bob")]


@pytest.mark.parametrize("name, charset", [("café", "latin1"), ("表", "sjis"), ("ж", "utf8mb4")])
def test_a_statement_is_read_in_its_clients_character_set(db, program, mysql, name, charset):
    mysql.execute(f"CREATE TABLE `{name}` (id int PRIMARY KEY)", f"INSERT INTO `{name}` VALUES (1)",
                  f"CREATE TABLE `x{name}` (id int)")
    arguments = mysql.source(f"shop.{name}=t", "--once")
    program.succeeds(*arguments)
    with mysql.connect(charset=charset) as connection, connection.cursor() as cursor:
        cursor.execute(f"TRUNCATE `x{name}`")
        assert "again" not in program.succeeds(*arguments).stderr
        cursor.execute(f"TRUNCATE `{name}`")
    program.succeeds(*arguments)
    assert db.rows("TABLE t") == []


def test_a_position_beyond_32_bits_is_not_cut_short(db, program, mysql):
    mysql.execute("CREATE TABLE t (id int PRIMARY KEY)")
    program.succeeds(*mysql.source("shop.t", "--once"))
    db.execute("UPDATE live_views.source_positions SET position = position + (1::bigint << 32)")
    mysql.execute("INSERT INTO t VALUES (1)")
    assert "beyond 4 GB" in program.succeeds(*mysql.source("shop.t", "--once")).stderr
    assert db.rows("TABLE t") == [(1,)]


def test_a_position_of_the_first_release_goes_on(db, program, mysql):
    mysql.execute("CREATE TABLE t (id int PRIMARY KEY)")
    program.succeeds(*mysql.source("shop.t", "--once"))
    db.execute("UPDATE live_views.source_positions SET detail = detail - 'replication'")
    mysql.execute("INSERT INTO t VALUES (1)")
    assert "again" not in program.succeeds(*mysql.source("shop.t", "--once")).stderr
    assert db.rows("TABLE t") == [(1,)]


def test_kills_under_load_never_show_part_of_a_transaction(db, program, mysql):
    mysql.execute(
        "CREATE TABLE debits (id int PRIMARY KEY, amount int)", "CREATE TABLE credits LIKE debits",
        "INSERT INTO debits VALUES " + ", ".join(f"({i}, 0)" for i in range(3000)))
    db.execute("CREATE TABLE debits (id int PRIMARY KEY, amount int);"
               "CREATE TABLE credits (LIKE debits INCLUDING ALL)")
    done = threading.Event()

    def write():
        rng = random.Random(4)
        with mysql.connect() as connection, connection.cursor() as cursor:
            while not done.wait(0.001):
                cursor.execute("BEGIN")
                count = cursor.execute(
                    "UPDATE debits SET amount = amount + 1 WHERE id >= %s LIMIT %s",
                    [rng.randrange(3000), rng.choice([1, 1, 1, 20, 300])])
                cursor.execute("INSERT INTO credits VALUES (%s, %s) ON DUPLICATE KEY UPDATE"
                               " amount = amount + %s", [rng.randrange(500), count, count])
                cursor.execute("DELETE FROM credits WHERE amount = 0")
                cursor.execute("UPDATE IGNORE credits SET id = id + 1 WHERE id = %s",
                               [rng.randrange(500)])
                cursor.execute("ROLLBACK" if rng.random() < 0.1 else "COMMIT")
                if rng.random() < 0.01:
                    cursor.execute("FLUSH BINARY LOGS")

    def assert_balanced():
        debits, credits = db.rows(
            "SELECT (SELECT sum(amount) FROM debits), (SELECT sum(amount) FROM credits)")[0]
        assert (debits or 0) == (credits or 0)

    arguments = mysql.source("shop.debits", "shop.credits")
    writer = threading.Thread(target=write)
    writer.start()
    try:
        program.kill_repeatedly(arguments, program.rows_loaded, assert_balanced)
    finally:
        done.set()
        writer.join()
    assert "again" not in program.log() + program.succeeds(*arguments, "--once").stderr
    for table in ["debits", "credits"]:
        query = f"SELECT * FROM {table} ORDER BY id"
        assert db.rows(query) == mysql.execute(query)


def test_a_row_that_postgresql_refuses_stops_its_whole_transaction(db, program, mysql):
    mysql.execute("CREATE TABLE t (id int PRIMARY KEY, day date)")
    program.succeeds(*mysql.source("shop.t", "--once"))
    mysql.execute("BEGIN", "INSERT INTO t VALUES (1, NULL)",
                  "INSERT INTO t VALUES (2, '2024-00-00')", "COMMIT")
    message = program.fails(*mysql.source("shop.t", "--once"))
    assert f"{mysql.log_position()[0]}, position" in message and "2024-00-00" in message
    assert db.rows("TABLE t") == []
    program.succeeds(*mysql.source("shop.t", "--once", "--dead-letter=dead"))
    assert db.rows("TABLE t") == [(1, None)]
    assert db.rows("SELECT record FROM dead") == [(b'{"id":"2","day":"2024-00-00"}',)]


@pytest.mark.slow
def test_a_view_polls_a_table_of_mysql_fdw(db, tmp_path):
    if not db.rows("SELECT FROM pg_available_extensions WHERE name = 'mysql_fdw'"):
        pytest.skip("mysql_fdw is not installed")
    mysql = MysqlServer("mariadb", tmp_path)
    try:
        port = mysql.start_on_loopback()
        mysql.reset()
        mysql.execute("CREATE TABLE t (id int PRIMARY KEY, n int)", "INSERT INTO t VALUES (1, 5)")
        db.execute(f"""
            CREATE EXTENSION mysql_fdw;
            CREATE SERVER shop FOREIGN DATA WRAPPER mysql_fdw
              OPTIONS (host '127.0.0.1', port '{port}');
            CREATE USER MAPPING FOR CURRENT_USER SERVER shop
              OPTIONS (username 'replica', password '{PASSWORD}');
            CREATE FOREIGN TABLE t (id int, n int) SERVER shop OPTIONS (dbname 'shop');
            CREATE TABLE mine AS SELECT generate_series(1, 2) AS id;
            CREATE LIVE VIEW v WITH (refresh_interval = '1s')
              AS SELECT sum(n) FROM t JOIN mine USING (id) WHERE n > 1""")
        assert db.stored("v") == {"(5)": 1}
        mysql.execute("INSERT INTO t VALUES (2, 7), (3, 9)")
        wait_until(lambda: db.stored("v") == {"(12)": 1}, "the next poll")
        db.execute("DROP LIVE VIEW v")
    finally:
        mysql.stop(immediately=True)
