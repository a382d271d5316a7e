-- A shop's funnel for each minute: how many visitors saw a product, how many of them then put one
-- in their cart, and how many of those then paid. It needs no other server.
--
--   psql -h localhost -p 4566 -U root -d dev -f examples/funnel.sql

-- Ten clicks a second, starting ten minutes ago. Each arrives up to 5 seconds after it happened,
-- so the watermark waits that long before it calls a minute complete.
CREATE SOURCE clicks (
    visitor int,
    roll int,
    step varchar AS CASE WHEN roll <= 60 THEN 'view' WHEN roll <= 85 THEN 'cart' ELSE 'pay' END,
    clicked_at timestamptz,
    WATERMARK FOR clicked_at AS clicked_at - INTERVAL '5 seconds'
) WITH (
    connector = 'datagen', datagen.rows.per.second = '10', datagen.backlog = '10 minutes',
    fields.visitor.min = '1', fields.visitor.max = '100',
    fields.roll.min = '1', fields.roll.max = '100',
    fields.clicked_at.max_past = '5 seconds', fields.clicked_at.max_past_mode = 'relative'
);

-- When each visitor first took each step in each minute.
CREATE VIEW journeys AS
SELECT window_start, visitor,
       min(clicked_at) FILTER (WHERE step = 'view') AS viewed_at,
       min(clicked_at) FILTER (WHERE step = 'cart') AS carted_at,
       min(clicked_at) FILTER (WHERE step = 'pay') AS paid_at
FROM TUMBLE(clicks, clicked_at, INTERVAL '1 minute')
GROUP BY window_start, visitor;

-- A minute's row appears once, when the minute is complete, and its state is then released.
-- Without the last line, the current minute would be there too, and keep changing.
CREATE MATERIALIZED VIEW funnel AS
SELECT window_start AS minute,
       count(viewed_at) AS viewed,
       count(*) FILTER (WHERE viewed_at < carted_at) AS carted,
       count(*) FILTER (WHERE viewed_at < carted_at AND carted_at < paid_at) AS paid
FROM journeys
GROUP BY window_start
EMIT ON WINDOW CLOSE;

SELECT * FROM funnel ORDER BY minute;
