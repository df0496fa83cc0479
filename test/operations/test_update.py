"""The library under the SQL objects of 0.1.0, and their update."""

import hashlib
import json

from harness.installation import REPOSITORY

RELEASED_SCRIPT = "ebb36a744ed1334928ce0a1210fe1ac8851fb88bbcc6480892c9dc9afa6f40bf"


def test_the_released_script_is_unchanged():
    parts = sorted((REPOSITORY / "sql/extension").glob("*.sql"))
    script = b"".join(part.read_bytes() for part in parts)
    assert hashlib.sha256(script).hexdigest() == RELEASED_SCRIPT, "changes go into sql/update"


def test_views_and_subscriptions_work_before_and_after_the_update(db):
    def installed():
        return db.value("SELECT extversion FROM pg_extension WHERE extname = 'live_views'")

    def write_and_follow(key):
        db.execute("INSERT INTO t VALUES (%s)", [key])
        db.assert_stored_equals_query("v")
        assert db.status("v")["state"] == "live"
        assert db.rows("SELECT * FROM live_views.verify('v')") == []
        assert db.rows("SELECT * FROM live_views.explain('v')")
        [(cursor, data)] = db.rows("""SELECT cursor, data FROM live_views.subscribe(
                                        'v', subscription => 's', wait => '1 min')""")
        assert data == {"k": key, "count": 1}
        db.execute("SELECT live_views.acknowledge('s', %s)", [cursor])
        assert db.value("SELECT cursor FROM live_views.subscriptions") == cursor

    newest = json.loads((REPOSITORY / "META.json").read_text())["version"]
    assert installed() == newest
    db.execute("DROP EXTENSION live_views; CREATE EXTENSION live_views VERSION '0.1.0'")
    db.execute("CREATE TABLE t (k int); CREATE LIVE VIEW v AS SELECT k, count(*) FROM t GROUP BY k")
    db.execute("SELECT live_views.create_subscription('s', 'v', snapshot => false)")
    write_and_follow(1)
    db.execute("ALTER EXTENSION live_views UPDATE")
    assert installed() == newest
    write_and_follow(2)
