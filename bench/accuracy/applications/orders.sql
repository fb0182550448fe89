-- Loads orders, indexes them, and ranks the customers of each region.
CREATE TABLE orders (id INTEGER PRIMARY KEY, customer INTEGER, day INTEGER, amount REAL, note TEXT);
WITH RECURSIVE counter(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM counter WHERE i < {n})
INSERT INTO orders
SELECT i, i * 2654435761 % 4294967291 % ({n} / 8), i * 40503 % 1461, i * 7919 % 50021 / 100.0,
    printf('order %x', i * 2246822519 % 4294967291)
FROM counter;
CREATE INDEX by_customer ON orders (customer, day);
CREATE INDEX by_note ON orders (note);
CREATE TABLE ranking AS
SELECT customer, total, rank() OVER (PARTITION BY customer % 50 ORDER BY total DESC) AS place
FROM (SELECT customer, sum(amount) AS total FROM orders GROUP BY customer);
SELECT day / 30, count(*), avg(amount) FROM orders JOIN ranking USING (customer)
WHERE place <= 1000 GROUP BY 1;
