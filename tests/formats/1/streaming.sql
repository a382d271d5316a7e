CREATE TABLE payments (amount int, at timestamp, WATERMARK FOR at AS at - INTERVAL '5 seconds') APPEND ONLY;
CREATE MATERIALIZED VIEW takings AS
SELECT window_start, sum(amount) FROM TUMBLE(payments, at, INTERVAL '1 minute')
GROUP BY window_start EMIT ON WINDOW CLOSE;
INSERT INTO payments VALUES (1, '2025-03-01 12:00:10'), (2, '2025-03-01 12:01:10'), (4, '2025-03-01 12:01:20');

CREATE SOURCE numbers (n int)
WITH (connector = 'datagen', datagen.rows.per.second = '1000',
      fields.n.kind = 'sequence', fields.n.start = '1', fields.n.end = '100');
CREATE MATERIALIZED VIEW counted AS SELECT count(*), sum(n) FROM numbers;

CREATE SUBSCRIPTION changes FROM users WITH (retention = '100 years');

CREATE SINK names FROM users WITH (connector = 'redis', redis.url = 'redis://127.0.0.1:26379', primary_key = 'id')
FORMAT UPSERT ENCODE TEMPLATE (key_format = '{id}', value_format = '{name}');
ALTER SINK names PAUSE;

CREATE USER reader PASSWORD 'kept';
GRANT SELECT ON totals TO reader;
