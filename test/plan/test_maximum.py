"""A table joined to its own maximum: both sides change at once, so a torn step shows."""

import pytest

from load import Writers

BIDS = 50
QUERIES = {
    "join": "SELECT id, price FROM bid JOIN (SELECT max(price) AS price FROM bid) m USING (price)",
    "subquery": "SELECT id, price FROM bid WHERE price = (SELECT max(price) FROM bid)",
}


def rebid(session, rng):
    highest = "(SELECT id FROM bid ORDER BY price DESC LIMIT 1)"
    chosen = highest if rng.random() < 0.3 else rng.randint(1, BIDS)
    session.execute(f"UPDATE bid SET price = {rng.randint(1, 100)} WHERE id = {chosen}")


@pytest.mark.parametrize("query", QUERIES.values(), ids=QUERIES)
def test_rows_holding_the_maximum_are_never_empty_or_wrong(db, query):
    db.execute("CREATE TABLE bid (id int PRIMARY KEY, price int);"
               f"INSERT INTO bid SELECT id, id FROM generate_series(1, {BIDS}) AS id")
    db.execute(f"CREATE LIVE VIEW highest AS {query}")
    db.assert_incremental("highest")
    stale_reader = db.session()
    stale_reader.execute("SET live_views.max_staleness = -1")

    stored_prices = set()
    with Writers(db, 4, rebid) as writers:
        while writers.commits < 5000 or len(stored_prices) < 2:
            [(read, expected)] = db.rows(
                "SELECT ARRAY(SELECT h::text FROM highest h ORDER BY 1),"
                f" ARRAY(SELECT q::text FROM ({query}) q ORDER BY 1)")
            assert read == expected
            prices = stale_reader.rows("SELECT DISTINCT price FROM highest")
            assert len(prices) == 1
            stored_prices.update(prices)
            assert writers.commits < 100_000, "the stored rows never changed"
    db.assert_stored_equals_query("highest")
