"""Logs and cursors outlive an upgrade of the extension, so what a release wrote stays readable."""

VIEW = """
CREATE TABLE t (n int, big bigint, amount numeric, label text, ratio float8, flag bool, id uuid,
                list int[], nothing text, a int, b int, c int, d int, e text);
CREATE LIVE VIEW v AS TABLE t"""
ROW = """(-7, 5000000000, 12.50, 'grüß', 0.25, true, 'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11',
          '{1,NULL}', NULL, 1, 2, NULL, 4, repeat('x', 130))"""

# What version 0.1.0 logged for two of that row, and how its cursors for that view ended.
LOGGED = bytes.fromhex("""
02000000000000002c0000e000a0a041f9ffffffffffffff00f2052a010000000a000000100000000a00000012000000
000000000000d03f01000000000000001000000014000000240000001600000000000000000000000100000000000000
020000000000000000000000000000000400000000000000860000001b00000008000000000000002800000000810c00
8813000000000000280000006772c3bcc39f000000000000a0eebc999c0b4ef8bb6d6bb9bd380a119000000001000000
200000001700000002000000010000000100000000000000010000000000000018020000787878787878787878787878
787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878
787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878787878
787878787878787878787878787878787878787878780000""")
SHAPE = "0000400dad77"


def test_a_log_of_the_first_release_is_read(db):
    db.execute(VIEW)
    cursor = db.value("SELECT cursor FROM live_views.subscribe('v')")
    db.execute("INSERT INTO t (n) VALUES (1)")
    db.wait("v")
    db.execute("UPDATE live_views.change_log SET changes = %s WHERE changes <> ''", [LOGGED])
    changes = db.rows("""SELECT diff, data::text FROM live_views.subscribe_rows(NULL::v, %s)
                         WHERE diff <> 0""", [cursor.rpartition("-")[0] + "-" + SHAPE])
    assert changes == [(2, db.value(f"SELECT {ROW}::v::text"))]
