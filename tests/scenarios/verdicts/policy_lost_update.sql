-- expect: anomaly
CREATE TABLE t (org text);
CREATE POLICY p ON t USING (org = 'base');

-- @actor a me=a
-- @actor b me=b
SELECT qual AS old FROM pg_policies WHERE tablename = 't' \gset
ALTER POLICY p ON t USING (:old OR org = :'me');
