-- expect: anomaly
CREATE TABLE cart (sku int PRIMARY KEY, n int);

-- @actor a
-- @actor b
SELECT EXISTS (SELECT FROM cart) AS has \gset
\if :has
  UPDATE cart SET n = n + 1 WHERE sku = 1;
\else
  INSERT INTO cart VALUES (1, 1);
  \if :ERROR
    UPDATE cart SET n = 1 WHERE sku = 1;
  \endif
\endif
