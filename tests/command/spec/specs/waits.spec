# Waits, the three markers, a deadlock, and a step whose session is still blocked.
setup { CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1), (2) }
teardown { DROP TABLE t }

session a
setup { SET deadlock_timeout = '100s' }
step a_one { BEGIN; SELECT * FROM t WHERE id = 1 FOR UPDATE }
step a_two { SELECT * FROM t WHERE id = 2 FOR UPDATE }
step a_end { COMMIT }

session b
setup { SET deadlock_timeout = '200ms' }
step b_two { BEGIN; SELECT * FROM t WHERE id = 2 FOR UPDATE }
step b_one { DO $$ BEGIN RAISE NOTICE 'before'; PERFORM FROM t WHERE id = 1 FOR UPDATE; RAISE NOTICE 'after'; END $$ }
step b_end { COMMIT }

session c
step c_read { SELECT count(*) FROM t }

permutation a_one b_one a_end
permutation a_one b_one c_read(b_one) a_end
permutation a_one b_one c_read(b_one notices 1) a_end
permutation c_read(*) a_one a_end
permutation a_one b_two a_two(b_one) b_one(*) b_end a_end
