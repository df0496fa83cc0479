-- An online auction, at 10,000 events a second: of every 50, one person, three auctions and 46 bids.
-- Half of the bids go to a hot auction, and three quarters of bids and auctions come from a hot person.

DROP SCHEMA IF EXISTS generated CASCADE;
CREATE SCHEMA generated;
SET search_path = generated, public;

CREATE FUNCTION pick(event bigint, salt int, choices bigint) RETURNS bigint IMMUTABLE
RETURN (hashint8extended(event, salt) & 9223372036854775807) % choices;

CREATE FUNCTION happened(event bigint) RETURNS timestamp IMMUTABLE
RETURN timestamp '2024-05-01' + event / 10 * interval '1 ms';

CREATE FUNCTION letters(event bigint, salt int, length int) RETURNS text IMMUTABLE
RETURN rpad('', length, to_hex(hashint8extended(event, salt)));

CREATE FUNCTION some_person(event bigint) RETURNS bigint IMMUTABLE
RETURN CASE WHEN pick(event, 1, 4) > 0 THEN event / 5000 * 100
            ELSE greatest(event / 50 - pick(event, 2, 1000), 0) END;

CREATE FUNCTION some_auction(event bigint) RETURNS bigint IMMUTABLE
RETURN CASE WHEN pick(event, 3, 2) > 0 THEN event / 50 * 3 / 100 * 100
            ELSE greatest(event / 50 * 3 + 2 - pick(event, 4, 100), 0) END;

CREATE FUNCTION some_price(event bigint, salt int) RETURNS bigint IMMUTABLE
RETURN 100 * 10 ^ (pick(event, salt, 6000000)::float8 / 1000000);

CREATE TABLE person AS
SELECT event / 50 AS id, letters(event, 5, 12) AS name, letters(event, 6, 16) AS email,
       letters(event, 7, 19) AS credit_card, 'city ' || pick(event, 8, 10) AS city,
       ('{AZ,CA,ID,OR,WA,WY}'::text[])[1 + pick(event, 9, 6)] AS state, happened(event) AS at,
       letters(event, 10, 130) AS extra
FROM generate_series(0::bigint, :events - 1, 50) event;

CREATE TABLE auction AS
SELECT event / 50 * 3 + event % 50 - 1 AS id, letters(event, 5, 12) AS item,
       letters(event, 6, 50) AS description, some_price(event, 7) AS initial_bid,
       some_price(event, 7) + some_price(event, 8) AS reserve, happened(event) AS at,
       happened(event + 1 + pick(event, 9, 3333)) AS expires, some_person(event) AS seller,
       10 + pick(event, 10, 5) AS category, letters(event, 11, 390) AS extra
FROM generate_series(0::bigint, :events - 1) event WHERE event % 50 BETWEEN 1 AND 3;

CREATE TABLE bid AS
SELECT some_auction(event) AS auction, some_person(event) AS bidder, some_price(event, 5) AS price,
       'channel-' || pick(event, 6, CASE pick(event, 7, 2) WHEN 0 THEN 4 ELSE 10000 END) AS channel,
       letters(event, 8, 50) AS url, happened(event) AS at, letters(event, 9, 68) AS extra
FROM generate_series(0::bigint, :events - 1) event WHERE event % 50 > 3;

ANALYZE;
