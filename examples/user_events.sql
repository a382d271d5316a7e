-- Two Kafka topics, joined into one document per user, kept current in Redis.
-- `freshet demo` runs this file with its own addresses. To run it on your servers, edit the
-- addresses, create both topics, and then:
--
--   psql -h localhost -p 4566 -U root -d dev -f examples/user_events.sql

CREATE SOURCE kafka_users (user_id int, name varchar, email varchar, event_timestamp timestamp)
WITH (connector = 'kafka', topic = 'users',
      properties.bootstrap.server = 'localhost:9092', scan.startup.mode = 'earliest')
FORMAT PLAIN ENCODE JSON;

CREATE SOURCE kafka_events (user_id int, event varchar, page varchar, event_timestamp timestamp)
WITH (connector = 'kafka', topic = 'events',
      properties.bootstrap.server = 'localhost:9092')
FORMAT PLAIN ENCODE JSON;

CREATE MATERIALIZED VIEW user_events_mv AS
SELECT u.user_id,
       JSONB_BUILD_OBJECT('email', u.email, 'name', u.name,
                          'registrated', u.event_timestamp) AS user,
       JSONB_AGG(JSONB_BUILD_OBJECT('event_timestamp', e.event_timestamp,
                                    'event', e.event, 'page', e.page)) AS events
FROM kafka_users u LEFT JOIN kafka_events e ON u.user_id = e.user_id
GROUP BY u.user_id, u.email, u.name, u.event_timestamp;

CREATE SINK IF NOT EXISTS redis_sink FROM user_events_mv
WITH (connector = 'redis', primary_key = 'user_id',
      redis.url = 'redis://user:password@localhost:6379')
FORMAT PLAIN ENCODE TEMPLATE (force_append_only = 'true',
                              key_format = '{user_id}', value_format = '{user},{events}');
