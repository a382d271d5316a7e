-- Moments that follow each other closely, across the ends of seconds, minutes, hours and days.
SET TimeZone = 'Asia/Kathmandu';
CREATE TABLE ticks (n int PRIMARY KEY, at timestamp);
INSERT INTO ticks
SELECT row_number() OVER (ORDER BY edge, step), edge + step * INTERVAL '499.999 milliseconds'
FROM unnest(ARRAY['1999-12-31 12:00', '2000-01-01', '2000-01-01 01:00', '2000-01-01 01:01',
                  '2024-03-31 01:00', '2024-04-01', 'infinity', '-infinity', NULL]::timestamp[]) edge,
     generate_series(-3, 3) step;
SELECT n, to_char(at, 'YYYY-MM-DD Dy IW J') AS day, to_char(at, 'AM') AS half, to_char(at, 'HH') AS hour,
       to_char(at, 'HH24') AS hour24, to_char(at, 'MI') AS minute, to_char(at, 'SS') AS second,
       to_char(at, 'SSSS') AS of_day, to_char(at, 'MS') AS milli, to_char(at, 'FF1') AS tenth
FROM ticks;
-- no view
SELECT n, to_char(at AT TIME ZONE 'UTC' + INTERVAL '15 minutes', 'HH24') AS hour FROM ticks;
RESET TimeZone;
