-- A game's ten best players, kept in a Redis sorted set, and the winner of each minute.
-- Edit the address of Redis, and then:
--
--   psql -h localhost -p 4566 -U root -d dev -f examples/leaderboard.sql
--   redis-cli ZRANGE leaderboard 0 -1 REV WITHSCORES

-- Twenty rounds a second, starting five minutes ago.
CREATE SOURCE rounds (
    player int,
    points int,
    ended_at timestamptz,
    WATERMARK FOR ended_at AS ended_at - INTERVAL '2 seconds'
) WITH (
    connector = 'datagen', datagen.rows.per.second = '20', datagen.backlog = '5 minutes',
    fields.player.min = '1', fields.player.max = '200',
    fields.points.min = '0', fields.points.max = '100',
    fields.ended_at.max_past = '2 seconds', fields.ended_at.max_past_mode = 'relative'
);

CREATE MATERIALIZED VIEW top_players AS
SELECT player, sum(points) AS points
FROM rounds
GROUP BY player
ORDER BY points DESC, player
LIMIT 10;

-- A player who drops out of the ten is removed from the set.
CREATE SINK leaderboard FROM top_players
WITH (connector = 'redis', redis.url = 'redis://localhost:6379', primary_key = 'player')
FORMAT UPSERT ENCODE TEMPLATE (
    redis_value_type = 'sorted_set', key_format = 'leaderboard', member = 'player', score = 'points'
);

-- Each winner is announced once, when the minute is complete.
CREATE MATERIALIZED VIEW winners AS
SELECT window_start AS minute, player, points
FROM (
    SELECT window_start, player, sum(points) AS points,
           row_number() OVER (PARTITION BY window_start ORDER BY sum(points) DESC, player) AS place
    FROM TUMBLE(rounds, ended_at, INTERVAL '1 minute')
    GROUP BY window_start, player
) ranked
WHERE place = 1
EMIT ON WINDOW CLOSE;

SELECT * FROM top_players ORDER BY points DESC, player;
SELECT * FROM winners ORDER BY minute;
