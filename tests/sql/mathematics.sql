-- Mathematical functions and operators: their precedence, overloads and scales.
CREATE TABLE samples (id int PRIMARY KEY, whole bigint, exact numeric, inexact double precision);
INSERT INTO samples VALUES
    (1, 12, 2.50, 0.25), (2, -18, 1000, 64), (3, 0, 0.001, 1), (4, NULL, NULL, NULL);

SELECT 2 ^ id ^ 2 AS leftward, -id ^ 2 AS negated, 2 * id ^ 2 AS tighter, exact ^ 3 AS cube FROM samples;
SELECT |/ inexact AS root, ||/ 8 AS cube_root, @ whole AS size, sign(whole) FROM samples;
SELECT whole & 10 AS both, whole | 1 AS either, whole # id AS one, ~whole AS flipped FROM samples;
SELECT whole << id AS doubled, whole >> 1 AS halved, 1 << id + 1 AS looser, id | 4 & 6 AS level FROM samples;
SELECT gcd(whole, 30), lcm(whole, id), div(exact, 0.3), mod(exact, 0.3), factorial(id * 10) FROM samples;
SELECT sqrt(exact), ln(exact), log(exact) AS common, log(2, exact) AS binary, exp(exact / 100) FROM samples;
SELECT power(exact, 0.5) AS root, power(exact, -id) AS inverse, power(id, 2) AS square FROM samples;
SELECT scale(exact), min_scale(exact), trim_scale(exact) FROM samples;
SELECT width_bucket(exact, 0, 10, 4) AS even, width_bucket(inexact, 100, 0, 5) AS falling,
    width_bucket(whole, ARRAY[-5, 0, 12.5]) AS listed
FROM samples;
SELECT sind(30 * (2 * id - 1)), cosd(60 * id), tand(45 * id), asind(0.5), degrees(pi() / id) FROM samples;
SELECT round(sin(inexact)::numeric, 9) AS sine, round(atan2(whole, inexact)::numeric, 9) AS arc FROM samples;

UPDATE samples SET exact = exact * 1.5, whole = whole + 7;
DELETE FROM samples WHERE id = 1;

-- no view
SELECT random() < 1 AS below, random(id, id) AS only, length(gen_random_uuid()::text) FROM samples;

-- error
SELECT sqrt(-exact) FROM samples;
-- error
SELECT ln(inexact - 1) FROM samples;
-- error
SELECT exact ^ 100000 FROM samples;
-- error
SELECT asin(inexact) FROM samples;
-- error
SELECT width_bucket(id, ARRAY[1, NULL]) FROM samples;
