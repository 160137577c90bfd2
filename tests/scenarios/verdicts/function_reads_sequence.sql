-- expect: anomaly
CREATE TABLE o (id serial PRIMARY KEY, who text); CREATE TABLE l (o int, who text);
CREATE FUNCTION f(w text) RETURNS void LANGUAGE plpgsql AS $$BEGIN INSERT INTO o (who) VALUES (w); INSERT INTO l SELECT last_value, w FROM o_id_seq; END$$;
-- @actor a w=a
-- @actor b w=b
SELECT f(:'w');
