UPDATE orders SET amount = amount + 100, user_id = user_id + 1 WHERE id % 9 = 0;
DELETE FROM orders WHERE id = (SELECT max(id) FROM orders) OR id % 13 = 0;
INSERT INTO orders SELECT id + 1000, user_id, amount, weight, at FROM orders WHERE id % 11 = 0 AND id < 100
ON CONFLICT DO NOTHING;
DELETE FROM users WHERE id = (SELECT min(id) FROM users);
UPDATE users SET name = name || '!' WHERE id % 4 = 0;
