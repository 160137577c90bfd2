# Notices, notifications and errors, in the order in which isolationtester prints them.
setup
{
  CREATE FUNCTION say(word text) RETURNS text LANGUAGE plpgsql
  AS $$ BEGIN RAISE NOTICE '%', word USING DETAIL = 'a detail', HINT = 'a hint'; RETURN word; END $$;
  SELECT say('the setup is silent');
}
teardown { DROP FUNCTION say }

session a
setup { LISTEN news; SELECT say('setup') }
step several { SELECT say('one'); SELECT say('two'); SELECT 1 / 0; SELECT say('never') }
step formats { SELECT to_timestamp(0) AS at, interval '1 day' AS span, E'two\nlines' AS text, NULL AS nothing }
step no_rows { SELECT 1 AS one WHERE false; SELECT }
step hear { SELECT pg_notify('news', 'from myself') }
step warn { COMMIT }
step zeta { }
step alpha { }

session b
step tell { NOTIFY news, 'from b' }
step leave { SELECT pg_terminate_backend(pg_backend_pid()) }

permutation several formats no_rows tell hear warn leave
