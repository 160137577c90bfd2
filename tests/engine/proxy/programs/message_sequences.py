"""Sends many kinds of message sequence, and appends the responses to each as one line to the file in argv[1]."""
import struct
import sys

from wire import (FLUSH, SYNC, Client, bind, build_message, build_statement, close, describe, encode_string, execute,
                  parse, parse_fields, query)

INCREMENT_SQL = "UPDATE accounts SET balance = balance + 1 WHERE id = 1"
COPY = "COPY notes FROM STDIN"
COPY_DATA, COPY_DONE = build_message("d", b"7\n"), build_message("c")
FK_VIOLATION_SQL = "INSERT INTO children VALUES (99)"
FAILING_SQL = "SELECT 1 / (id - id) FROM accounts"
SUM_QUERY = query("SELECT sum(balance) FROM accounts")

# Each is the bytes to send, or a pair of those and the response types to stop at instead of ReadyForQuery.
EXCHANGES = [
    query(""), query(" ; -- nothing"), query("SELECT * FROM accounts ORDER BY id"), query(INCREMENT_SQL),
    query(INCREMENT_SQL + " RETURNING id, balance;"), query(FAILING_SQL), query("SELECT ("),
    query(f"{INCREMENT_SQL}; SELECT 2; {INCREMENT_SQL}"), query(f"{INCREMENT_SQL}; {FAILING_SQL}; {INCREMENT_SQL}"),
    SUM_QUERY, query(f"{INCREMENT_SQL}; BEGIN; {INCREMENT_SQL}"), query("ROLLBACK"),
    query(f"BEGIN; {INCREMENT_SQL}; COMMIT; {INCREMENT_SQL}"), query(f"BEGIN; {FAILING_SQL}; COMMIT"),
    query("SELECT 1"), query("COMMIT"), query("COMMIT"), query("LOCK accounts"), query("LOCK accounts; SELECT 1"),
    query("SET TimeZone = 'Asia/Tokyo'; SHOW TimeZone"), query("DO $$BEGIN RAISE NOTICE 'hello'; END$$"),
    query("CALL commits_twice()"), SUM_QUERY,
    # A commit that fails
    query(FK_VIOLATION_SQL), query(f"{INCREMENT_SQL}; {FK_VIOLATION_SQL}"), query("BEGIN"), query(FK_VIOLATION_SQL),
    query("COMMIT"), build_statement(FK_VIOLATION_SQL) + SYNC,
    (build_statement("BEGIN") + build_statement(FK_VIOLATION_SQL) + parse("COMMIT", "end") + bind(name="end")
     + execute() + SYNC),
    bind(name="end") + execute() + SYNC,
    # Batches and pipelines
    SYNC, close("S", "none") + SYNC, build_statement("") + SYNC, build_statement(INCREMENT_SQL) * 3 + SYNC,
    build_statement(INCREMENT_SQL) + build_statement(FAILING_SQL) + build_statement(INCREMENT_SQL) + SYNC,
    build_statement(INCREMENT_SQL) + SYNC + build_statement(FAILING_SQL) + SYNC, b"",
    (build_statement(FAILING_SQL) + FLUSH, "E"), build_statement(INCREMENT_SQL) + query(INCREMENT_SQL) + SYNC,
    (build_statement(INCREMENT_SQL) + FLUSH, "C"), SYNC, build_statement(INCREMENT_SQL) + query("SELECT 3"),
    build_statement("BEGIN") + build_statement("SAVEPOINT s") + build_statement(FAILING_SQL) + SYNC,
    build_statement("ROLLBACK TO s") + build_statement(INCREMENT_SQL) + build_statement("COMMIT AND CHAIN") + SYNC,
    query("ROLLBACK"), SUM_QUERY,
    # Prepared statements, the unnamed one among them, survive the proxy's own statements
    (parse("UPDATE accounts SET balance = $1 WHERE id = 2", "set") + describe("S", "set") + FLUSH, "n"),
    bind(struct.pack("!i", -5), name="set", binary=True) + execute() + SYNC,
    parse("SELECT 1", "set") + SYNC, bind(name="absent") + execute() + SYNC, execute("absent") + SYNC,
    parse("SELECT * FROM absent") + describe("S") + SYNC, bind(b"x", name="set") + execute() + SYNC,
    build_statement("INSERT INTO children SELECT $1::int WHERE false", b"1") + SYNC, bind(b"2") + execute() + SYNC,
    # Cursors
    (parse("SELECT id FROM accounts ORDER BY id FOR UPDATE") + bind(portal="p") + describe("P", "p")
     + execute("p", 1) + FLUSH, "s"),
    execute("p", 5) + close("P", "p") + SYNC,
    query("BEGIN; DECLARE c CURSOR FOR SELECT id FROM accounts ORDER BY id"), query("FETCH 1 FROM c"),
    describe("P", "c") + execute("c") + SYNC, query("COMMIT"),
    # COPY
    (query(COPY), "G"), COPY_DATA + FLUSH + COPY_DATA + COPY_DONE,
    (query(COPY), "G"), COPY_DATA + build_message("f", encode_string("no")),
    (query(COPY), "G"), build_message("d", b"x\n") + COPY_DATA + COPY_DONE,
    (build_statement(COPY) + SYNC, "G"), COPY_DATA + COPY_DONE + SYNC,
    (build_statement(COPY) + SYNC, "G"), build_message("d", b"x\n") + COPY_DONE + SYNC,
    (query(f"{INCREMENT_SQL}; {COPY}; SELECT 4"), "G"), COPY_DATA + COPY_DONE,
    COPY_DATA + query("COPY notes TO STDOUT"),
    # The server parses a whole Query before it executes any of its statements
    query(f"BEGIN; {INCREMENT_SQL}; COMMIT; SELEC 1"), query(f"{INCREMENT_SQL}; SELECT 'unterminated"), SUM_QUERY,
    query("BEGIN"), query("SAVEPOINT s"), query(f"{INCREMENT_SQL}; COMMIT; SELEC 1"), query("ROLLBACK; SELEC 1"),
    query("ROLLBACK TO s; SELECT 1"), query(f"{INCREMENT_SQL}; SELECT 2"), query("COMMIT"), SUM_QUERY,
    query("BEGIN"), query("SET TRANSACTION ISOLATION LEVEL SERIALIZABLE; SHOW transaction_isolation"), query("END"),
    query("SELECT 'é'; SELECT absent"), query("UPDATE accounts SET balance = $1"),
    # Its statements run in an implicit transaction block
    *(query(f"{INCREMENT_SQL}; {sql}; SELECT 1") for sql in (
        "SAVEPOINT s", "RELEASE s", "ROLLBACK TO s", "COMMIT AND CHAIN", "ROLLBACK AND CHAIN", "COMMIT", "ROLLBACK",
        "BEGIN ISOLATION LEVEL SERIALIZABLE", "DISCARD ALL")),
    query("SAVEPOINT s; SELECT 1"), query("COMMIT; DISCARD ALL"), query("COMMIT; LOCK notes"),
    query("COMMIT; CALL commits_twice()"), query("COMMIT; SET LOCAL work_mem = '5MB'"),
    query(f"BEGIN; {FK_VIOLATION_SQL}; COMMIT"), query(f"{FK_VIOLATION_SQL}; COMMIT AND CHAIN"), SUM_QUERY,
    build_statement(INCREMENT_SQL) + query(f"{INCREMENT_SQL}; {FAILING_SQL}"),
    build_statement(INCREMENT_SQL) + query(f"{INCREMENT_SQL}; COMMIT"), SUM_QUERY,
    query(f"SET TimeZone = 'Asia/Seoul'; {FAILING_SQL}"), query(INCREMENT_SQL), bind() + execute() + SYNC,
    # How the text is read depends on the settings when the Query arrives
    query(r"SET standard_conforming_strings = off; SELECT 'a\b', 'c\'; SELECT 2"),
    query("SET escape_string_warning = off"), query(r"SELECT 'a\';b'"),
    query(r"SELECT 'a\';b'; SELECT 'c\\'; SELECT 3"),
    query(r"SET standard_conforming_strings = on; SELECT 'a\';\tb', N'c\'d'"),
    query("SET client_encoding = LATIN1; SELECT 'é'"), query("SET client_encoding = SJIS"),
    build_message("Q", "SELECT E'表'; SELECT ';'; SELECT absent\0".encode("sjis")), query("RESET ALL"),
    # A FunctionCall of int4pl, and notifications
    build_message("F", struct.pack("!IHHi1si1sH", 177, 0, 2, 1, b"2", 1, b"3", 0)),
    query("LISTEN news"), query("NOTIFY news, 'hello'"), query("DISCARD ALL"),
    SUM_QUERY,
    query("SELECT pg_terminate_backend(pg_backend_pid())"),
]

# For a client that asks for LATIN1 in its startup packet, which makes that its default.
ENCODING_EXCHANGES = [
    *(exchange
      for sql in ("DISCARD ALL", "RESET ALL", "RESET client_encoding", "SET client_encoding TO DEFAULT",
                  "SET NAMES DEFAULT")
      for exchange in (query(sql), query("SELECT chr(233)"), query("SET NAMES 'UTF8'"), build_statement(sql) + SYNC)),
    query("RESET ALL; SELECT chr(233)"), build_statement("RESET ALL") + build_statement("SELECT chr(233)") + SYNC,
]


def format_response(kind, body):
    """Omits process ids and table OIDs, which differ between servers."""
    if kind in "EN":
        return kind + parse_fields(body)["C"] + "@" + parse_fields(body).get("P", "")
    return kind + repr(body[4:] if kind == "A" else body.split(b"\0")[1] if kind == "T" else body)


def record_exchanges(client, exchanges, output):
    print(sorted(format_response(*response) for response in client.startup_responses if response[0] in "SZ"),
          file=output)
    for exchange in exchanges:
        arguments = exchange if isinstance(exchange, tuple) else (exchange,)
        responses = [format_response(*response) for response in client.exchange(*arguments)]
        # The protocol does not define the order of ParameterStatus messages.
        responses.sort(key=lambda response: response if response[0] == "S" else "")
        print(arguments[0][:120], *responses, file=output)


# The last statement makes pgtangle kill this process and restart the run, so only the last transcript is complete.
with open(sys.argv[1], "w") as transcript:
    record_exchanges(Client(application_name="latin1", client_encoding="LATIN1"), ENCODING_EXCHANGES, transcript)
    record_exchanges(Client(application_name="transcript"), EXCHANGES, transcript)
