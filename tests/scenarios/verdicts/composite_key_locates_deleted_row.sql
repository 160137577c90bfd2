-- expect: anomaly
CREATE TABLE carts (shop int, id int, n int, PRIMARY KEY (shop, id));
INSERT INTO carts VALUES (1, 1, 1);
CREATE TABLE log (who text, value text);

-- @actor a
SELECT EXISTS (SELECT FROM carts WHERE shop = 1 AND id = 1) AS ok \gset
\if :ok
  UPDATE carts SET n = n + 1 WHERE shop = 1 AND id = 1;
\else
  INSERT INTO carts VALUES (1, 1, 5);
\endif

-- @actor b
WITH d AS (DELETE FROM carts WHERE shop = 1 AND id = 1 RETURNING n) INSERT INTO log SELECT 'b', n FROM d;
