CREATE TABLE orders (WATERMARK FOR placed AS placed - INTERVAL '2' SECOND) WITH ('format' = 'registry');

CREATE TABLE sales (window_start TIMESTAMP, city STRING, orders BIGINT, revenue DECIMAL(18, 2));

CREATE JOB sales_by_city AS INSERT INTO sales
SELECT window_start, city, COUNT(*), SUM(total)
FROM TABLE(TUMBLE(TABLE orders, DESCRIPTOR(placed), INTERVAL '10' SECOND))
GROUP BY window_start, window_end, city;
