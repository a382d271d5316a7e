-- Date functions and templates, on columns that change under their views.
CREATE TABLE events (id int PRIMARY KEY, d date, ts timestamp, tz timestamptz, span interval, n numeric);
INSERT INTO events VALUES
    (1, '2024-02-29', '2024-02-29 13:04:05.678', '2023-11-05 08:40Z', '1 year 35 days 27 hours', 1234.5),
    (2, '2021-01-03', '1999-12-31 23:59:59', '2023-11-05 09:40Z', '-90 minutes', -0.125),
    (3, '0044-03-15 BC', '2020-01-31', '2024-03-10 10:00Z', '1 mon -1 hour', 1e9);
INSERT INTO events (id) VALUES (4);

SELECT to_char(ts, 'FMDay, DDth Mon YYYY HH12:MI:SS.MS am') AS a, to_char(d, 'IYYY-"W"IW BC') AS b,
       to_char(tz, 'YYYY-MM-DD"T"HH24:MI TZH:TZM TZ') AS c, to_char(span, 'YY MM DD HH24:MI') AS d
FROM events;
SELECT to_char(n, 'FM9,999,990.00') AS a, to_char(id, '000') AS b, to_char(n::float8, '9.9EEEE') AS c,
       to_number(to_char(id * 1000, '9G999'), '99G999') AS d
FROM events;
SELECT to_date(to_char(ts, 'DD/MM/YYYY'), 'DD/MM/YYYY') AS a, to_timestamp(id * 1e9) AS b,
       to_timestamp(to_char(ts, 'YYYYMMDDHH24MISS'), 'YYYYMMDDHH24MISS') AS c
FROM events;
SELECT date_bin('15 minutes', tz, '2000-01-01') AS bin, count(*) FROM events GROUP BY 1;
SELECT date_trunc('day', tz, 'America/Los_Angeles') AS day, count(*) FROM events GROUP BY 1;
SELECT age(ts, '2000-03-31') AS a, justify_interval(span), isfinite(d), extract(julian FROM d) FROM events;
SELECT make_date(2020 + id, id, 1), make_time(id, 0, 1.5), make_interval(days => id, mins => 5),
       make_timestamptz(2024, 7, id, 12, 0, 0, 'Europe/Prague')
FROM events;
SELECT tz AT TIME ZONE INTERVAL '-08:00' AS a, date_add(tz, '1 day', 'America/Los_Angeles') FROM events;
SELECT id, (ts, span) OVERLAPS (DATE '2020-01-01', DATE '2024-03-01') FROM events;

UPDATE events SET ts = ts + span, tz = tz - span, n = -n;
-- restart
DELETE FROM events WHERE id = 2;

-- error
SELECT to_date('2023-02-29', 'YYYY-MM-DD');
-- error
SELECT to_char(span, 'Month') FROM events;
-- error
SELECT make_date(2024, 13, id) FROM events;
-- error
SELECT date_bin('1 month', ts, '2000-01-01') FROM events;
