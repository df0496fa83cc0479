CREATE TABLE IF NOT EXISTS users (id bigint PRIMARY KEY, name text, account_id bigint);

-- Each message is {"user": {"id": 7}, "views": [{"path": "/", "at": 1706745600}, ...]}.
CREATE TABLE IF NOT EXISTS visits (data jsonb, _timestamp timestamptz);

CREATE LIVE VIEW IF NOT EXISTS views_by_minute AS
SELECT date_bin('1 minute', to_timestamp(page.at), '2000-01-01Z') AS minute, accounts.plan,
       page.path, count(*) AS views, count(DISTINCT users.id) AS visitors
FROM visits
  CROSS JOIN jsonb_to_recordset(data -> 'views') AS page (path text, at double precision)
  JOIN users ON users.id = (data -> 'user' ->> 'id')::bigint
  JOIN accounts ON accounts.id = users.account_id
GROUP BY 1, 2, 3;
