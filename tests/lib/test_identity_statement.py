"""The prepared statement with which libpgtangle fetches a transaction's id."""
import pytest

from support.library import WRITE, FaultProxy, count_writes, reset_schema, run_driver

LIST_STATEMENTS = "SELECT coalesce(string_agg(name, ' '), '') FROM pg_prepared_statements"


@pytest.mark.parametrize("as_pooler, options, names", [
    (False, {}, "pgtangle_identity"), (False, {"reconnect": True}, "pgtangle_cluster_identity"),
    (False, {"max_attempts": 1}, ""), (True, {}, "")])
def test_it_is_prepared_only_on_a_direct_connection_that_may_retry(server, as_pooler, options, names):
    with FaultProxy(reset_schema(server), as_pooler=as_pooler) as proxy:
        result = run_driver(proxy, WRITE, rounds=3, sql_after=LIST_STATEMENTS, **options)
    assert result.values == [names] and count_writes(server) == 3


@pytest.mark.parametrize("steps, options", [
    ([WRITE, "DEALLOCATE ALL"], {}), ([WRITE], {"sql_before": "PREPARE pgtangle_identity AS SELECT"})])
def test_a_missing_or_duplicate_statement_restarts_one_transaction(server, steps, options):
    result = run_driver(reset_schema(server), {"query": "SELECT 1"}, *steps, rounds=5, **options)
    assert [(entry["outcome"], entry["attempts"]) for entry in result.get_events("result")] == [("committed", 1)] * 5
    assert len(result.values) == 6 and count_writes(server) == 5


def test_it_resolves_a_lost_commit(server):
    def drop_third_response(proxy, *_):
        commit_count = sum(b"COMMIT\0" in message for message in proxy.get_messages_from("server"))
        return FaultProxy.DISCONNECT if commit_count == 3 else None

    with FaultProxy(reset_schema(server), drop_third_response) as proxy:
        result = run_driver(proxy, WRITE, rounds=3, sql_after="SELECT 1")
    assert result.outcome == "committed" and result.values == [None] and count_writes(server) == 3
