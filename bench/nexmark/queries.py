"""The Nexmark queries that keep state, in PostgreSQL's SQL and in Flink's."""

import re

TABLES = ["person", "auction", "bid"]
WINDOW = "date_bin('10 s', at, '2024-01-01')"
PRICE_RANKS = ["true", "price < 10000", "price >= 10000 AND price < 1000000", "price >= 1000000"]
VALID_BIDS = "auction a JOIN bid b ON b.auction = a.id AND b.at BETWEEN a.at AND a.expires"


def counts(*arguments: str) -> str:
    """Each count in all, and for each of three ranks of price."""
    return ", ".join(f"count({argument}) FILTER (WHERE {rank}) AS count_{first}_{second}"
                     for first, argument in enumerate(arguments)
                     for second, rank in enumerate(PRICE_RANKS))


BID_STATISTICS = counts("*", "DISTINCT bidder", "DISTINCT auction")

QUERIES = {
    "q3": """SELECT name, city, state, a.id FROM auction a JOIN person p ON seller = p.id
             WHERE category = 10 AND state IN ('OR', 'ID', 'CA')""",
    "q4": f"""SELECT category, avg(final) FROM (
                SELECT category, max(price) AS final FROM {VALID_BIDS} GROUP BY a.id, category
              ) sales GROUP BY category""",
    "q5": """WITH counted AS (
               SELECT auction, date_bin('2 s', at, '2024-01-01') - back AS start, count(*) AS bids
               FROM bid, unnest('{0 s, 2 s, 4 s, 6 s, 8 s}'::interval[]) back GROUP BY 1, 2)
             SELECT auction, bids FROM counted
             JOIN (SELECT start, max(bids) AS most FROM counted GROUP BY start) top
             ON top.start = counted.start AND bids >= most""",
    "q7": f"""SELECT auction, price, bidder, at, extra FROM bid
              JOIN (SELECT {WINDOW} AS start, max(price) AS price FROM bid GROUP BY 1) top
              USING (price) WHERE at BETWEEN start AND start + interval '10 s'""",
    "q8": f"""SELECT id, name, start
              FROM (SELECT DISTINCT id, name, {WINDOW} AS start FROM person) p
              JOIN (SELECT DISTINCT seller AS id, {WINDOW} AS start FROM auction) a
              USING (id, start)""",
    "q9": f"""SELECT * FROM (
                SELECT a.*, auction, bidder, price, b.at AS bid_at, b.extra AS bid_extra,
                       row_number() OVER (PARTITION BY a.id ORDER BY price DESC, b.at, bidder)
                FROM {VALID_BIDS}
              ) ranked WHERE row_number <= 1""",
    "q15": f"SELECT at::date AS day, {BID_STATISTICS} FROM bid GROUP BY 1",
    "q16": f"""SELECT channel, at::date AS day, max(to_char(at, 'HH24:MI')), {BID_STATISTICS}
               FROM bid GROUP BY 1, 2""",
    "q17": f"""SELECT auction, at::date AS day, {counts('*')}, min(price), max(price), avg(price),
                      sum(price) FROM bid GROUP BY 1, 2""",
    "q18": """SELECT auction, bidder, price, channel, url, at, extra FROM (
                SELECT *, row_number() OVER (PARTITION BY bidder, auction ORDER BY at DESC, price)
                FROM bid
              ) ranked WHERE row_number <= 1""",
    "q19": """SELECT * FROM (
                SELECT *, row_number() OVER (PARTITION BY auction ORDER BY price DESC, at, bidder)
                FROM bid
              ) ranked WHERE row_number <= 10""",
    "q20": """SELECT b.*, item, description, initial_bid, reserve, a.at AS auction_at, expires,
                     seller, category, a.extra AS auction_extra
              FROM bid b JOIN auction a ON b.auction = a.id WHERE category = 10""",
}


def windows(table: str) -> str:
    return f"TABLE(TUMBLE(TABLE {table}, DESCRIPTOR(at), INTERVAL '10' SECOND))"


def in_flink(query: str) -> str:
    for ours, theirs in (("at::date", "CAST(at AS DATE)"),
                         ("to_char(at, 'HH24:MI')", "DATE_FORMAT(at, 'HH:mm')"),
                         ("GROUP BY 1, 2", "GROUP BY {first}, CAST(at AS DATE)"),
                         ("GROUP BY 1", "GROUP BY CAST(at AS DATE)")):
        query = query.replace(ours, theirs.format(first=query.split()[1].rstrip(",")))
    return re.sub(r"(OVER \(.*\))", r"\1 AS place", query).replace("row_number <=", "place <=")


# Where time is cut into windows, Flink has operators of its own, which drop what is past.
BY_WINDOW = "window_start, window_end"
FLINK_QUERIES = {name: in_flink(query) for name, query in QUERIES.items()} | {
    "q5": f"""WITH counted AS (
                SELECT auction, {BY_WINDOW}, count(*) AS bids FROM TABLE(
                  HOP(TABLE bid, DESCRIPTOR(at), INTERVAL '2' SECOND, INTERVAL '10' SECOND))
                GROUP BY auction, {BY_WINDOW})
              SELECT auction, bids FROM counted c
              JOIN (SELECT {BY_WINDOW}, max(bids) AS most FROM counted GROUP BY {BY_WINDOW}) t
              ON t.window_start = c.window_start AND t.window_end = c.window_end
              AND bids >= most""",
    "q7": f"""SELECT auction, b.price, bidder, at, extra FROM bid b
              JOIN (SELECT window_time, max(price) AS price FROM {windows('bid')}
                    GROUP BY {BY_WINDOW}, window_time) t ON b.price = t.price
              WHERE at BETWEEN window_time - INTERVAL '9.999' SECOND
                           AND window_time + INTERVAL '0.001' SECOND""",
    "q8": f"""SELECT id, name, p.window_start
              FROM (SELECT id, name, {BY_WINDOW} FROM {windows('person')}
                    GROUP BY id, name, {BY_WINDOW}) p
              JOIN (SELECT seller, {BY_WINDOW} FROM {windows('auction')}
                    GROUP BY seller, {BY_WINDOW}) a
              ON id = seller AND p.window_start = a.window_start AND p.window_end = a.window_end""",
}
