-- expect: anomaly
CREATE EXTENSION tcn;
CREATE TABLE t (id int PRIMARY KEY, n int);
INSERT INTO t VALUES (1, 0);
CREATE TRIGGER c AFTER UPDATE ON t FOR EACH ROW EXECUTE FUNCTION triggered_change_notification('mail');

-- @actor a
-- @actor b
SELECT n = 0 AS unsent FROM t \gset
\if :unsent
  UPDATE t SET n = 1;
\endif
