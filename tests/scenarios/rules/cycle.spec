# The victim's failure frees nothing, so only the cycle links the two waits.
setup { CREATE SEQUENCE s; }
session a
setup { SELECT pg_advisory_lock(1); }
step a1 { SELECT pg_advisory_lock(2); }
step a2 { SELECT pg_advisory_unlock(1); }
step a3 { SELECT nextval('s'); }
session b
setup { SELECT pg_advisory_lock(2); }
step b1 { SELECT pg_advisory_lock(1); }
step b2 { SELECT pg_advisory_unlock(2); }
step b3 { SELECT nextval('s'); }
