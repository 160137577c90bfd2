# No permutation is listed, so all of them run. There are several setups, and each kind of block prints rows.
setup { CREATE TABLE seats (id int PRIMARY KEY, holder text) }
setup { INSERT INTO seats VALUES (1, NULL), (20, 'Zoë'); SELECT 'not shown'; SELECT count(*) FROM seats }
teardown { DROP TABLE seats; SELECT 'done' AS state }

session ana
setup { SELECT current_setting('application_name') AS name }
step take { UPDATE seats SET holder = 'ana' WHERE id = 1 AND holder IS NULL RETURNING * }
step "look again" { SELECT * FROM seats ORDER BY id }

session bo
step add { INSERT INTO seats VALUES (20, 'bo') }
teardown { SELECT 1 / 0 }

session cy
step nothing { }
