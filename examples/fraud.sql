-- Fraud rules over a sliding hour of card payments. It needs no other server.
--
--   psql -h localhost -p 4566 -U root -d dev -f examples/fraud.sql

-- A payment a second, starting two hours ago. One in a hundred is made abroad.
CREATE SOURCE payments (
    card int,
    amount numeric(5, 2),
    roll int,
    is_abroad boolean AS roll = 1,
    paid_at timestamptz,
    WATERMARK FOR paid_at AS paid_at - INTERVAL '10 seconds'
) WITH (
    connector = 'datagen', datagen.rows.per.second = '1', datagen.backlog = '2 hours',
    fields.card.min = '1', fields.card.max = '500',
    fields.amount.min = '1', fields.amount.max = '200',
    fields.roll.min = '1', fields.roll.max = '100',
    fields.paid_at.max_past = '10 seconds', fields.paid_at.max_past_mode = 'relative'
);

-- Each payment that brings its card to more than 1,500 within an hour. An alert is raised once no
-- earlier payment can arrive, and is never taken back.
CREATE MATERIALIZED VIEW overspending AS
SELECT card, paid_at, amount, spent
FROM (
    SELECT card, paid_at, amount,
           sum(amount) OVER (PARTITION BY card ORDER BY paid_at
                             RANGE BETWEEN INTERVAL '1 hour' PRECEDING AND CURRENT ROW) AS spent
    FROM payments
) running
WHERE spent > 1500
EMIT ON WINDOW CLOSE;

-- A card that is used abroad within five minutes of being used at home. The range lets the join
-- forget older payments.
CREATE MATERIALIZED VIEW impossible_trips AS
SELECT home.card, home.paid_at AS home_at, abroad.paid_at AS abroad_at
FROM payments home
JOIN payments abroad
  ON abroad.card = home.card
 AND abroad.paid_at BETWEEN home.paid_at AND home.paid_at + INTERVAL '5 minutes'
WHERE abroad.is_abroad AND NOT home.is_abroad;

-- What each card has spent in the hour up to now. A payment leaves it as the clock moves on.
CREATE MATERIALIZED VIEW last_hour AS
SELECT card, count(*) AS payments, sum(amount) AS spent, min(paid_at) AS since
FROM payments
WHERE paid_at > now() - INTERVAL '1 hour'
GROUP BY card;

SELECT * FROM overspending ORDER BY paid_at DESC LIMIT 5;
SELECT * FROM impossible_trips ORDER BY abroad_at DESC LIMIT 5;
SELECT * FROM last_hour ORDER BY spent DESC LIMIT 5;
