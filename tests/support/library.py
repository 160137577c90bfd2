"""Support for the tests of libpgtangle: its driver, a test schema, and a proxy that injects faults."""
import contextlib
import json
import os
import select
import socket
import struct
import subprocess
import threading

from support import BUILD

SERIALIZABLE, REPEATABLE_READ, READ_COMMITTED = range(3)
WRITE = "INSERT INTO writes VALUES (1)"


def reset_schema(server):
    """Recreates the schema. fail_first(n) fails on its first n calls; `writes` records applied writes."""
    server.run_sql("""
        DROP SCHEMA public CASCADE;
        CREATE SCHEMA public;
        CREATE TABLE writes (n int);
        CREATE SEQUENCE calls;
        CREATE FUNCTION fail_first(times int, code text = '40001') RETURNS void LANGUAGE plpgsql AS $$ BEGIN
            IF nextval('calls') <= times THEN RAISE 'injected' USING ERRCODE = code; END IF;
        END $$""")
    return server


def add_commit_trigger(server, statement):
    server.run_sql(f"""
        CREATE FUNCTION at_commit() RETURNS trigger LANGUAGE plpgsql
            AS $$ BEGIN {statement}; RETURN NULL; END $$;
        CREATE CONSTRAINT TRIGGER at_commit AFTER INSERT ON writes INITIALLY DEFERRED
            FOR EACH ROW EXECUTE FUNCTION at_commit()""")


def add_foreign_table(server):
    """Creates `remote_writes`, a postgres_fdw table over the table `remote.writes` of the same server."""
    server.run_sql(f"""
        DROP SCHEMA IF EXISTS remote CASCADE;
        CREATE SCHEMA remote;
        CREATE TABLE remote.writes (n int NOT NULL);
        CREATE EXTENSION postgres_fdw;
        CREATE SERVER loopback FOREIGN DATA WRAPPER postgres_fdw
            OPTIONS (host '127.0.0.1', port '{server.port}', dbname 'postgres');
        CREATE USER MAPPING FOR postgres SERVER loopback OPTIONS (user 'postgres');
        CREATE FOREIGN TABLE remote_writes (n int NOT NULL) SERVER loopback
            OPTIONS (schema_name 'remote', table_name 'writes')""")
    return server


def query_scalar(server, query):
    return server.run_sql(query)[0][0]


def count_writes(server):
    return query_scalar(server, "SELECT count(*) FROM writes")


def count_waiters(server):
    return query_scalar(server, "SELECT count(*) FROM pg_locks WHERE NOT granted")


def make_environment(target, **overrides):
    return {**os.environ, "PGHOST": "127.0.0.1", "PGPORT": str(target.port), "PGUSER": "postgres",
            "PGDATABASE": "postgres", "PGSSLMODE": "disable", "PGGSSENCMODE": "disable", **overrides}


class Driver:
    """tests/lib/driver.c, started against a server or a proxy."""

    def __init__(self, target, *steps, env=None, **options):
        self.events = []
        self.process = subprocess.Popen(
            [BUILD / "tests/lib/driver", json.dumps({"steps": steps, **options})], text=True,
            env=make_environment(target, **env or {}),
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE)

    def wait_until_paused(self):
        while self.events[-1:] != [["paused", None]]:
            self.events.append(json.loads(self.process.stdout.readline()))
        return self

    def finish(self):
        """Resumes every pause and waits for exit. The fields of the last result become attributes."""
        self.process.stdin.close()
        with self.process:
            self.events += map(json.loads, self.process.stdout)
            self.stderr = self.process.stderr.read()
        assert self.process.returncode == 0, self.stderr
        vars(self).update(self.get_events("result")[-1])
        self.summary = (self.outcome, self.attempts, self.sqlstate)
        self.values = self.get_events("value")
        return self

    def get_events(self, event):
        return [value for name, value in self.events if name == event]


def run_driver(target, *steps, **options):
    return Driver(target, *steps, **options).finish()


class FaultProxy:
    """Forwards whole protocol messages between clients and a server.

    `inject_fault(proxy, sender, message)` gets each message of the first connection after login. It returns
    None to forward it, or one of the faults below, which occurs before that message is delivered.
    """
    DISCONNECT = "both sides are closed"
    HALF_OPEN = "only the client side is closed"
    LATE_DELIVERY = "the client side is closed, and the server still gets the message"
    BLACKHOLE = "nothing more is forwarded, for any connection"

    def __init__(self, server, inject_fault=lambda *_: None, as_pooler=False):
        self.server, self.inject_fault, self.as_pooler = server, inject_fault, as_pooler
        self.messages = []
        self.is_blackholed = False
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.port = self.listener.getsockname()[1]
        self.sockets = []
        threading.Thread(target=self.accept_clients, daemon=True).start()

    def accept_clients(self):
        with contextlib.suppress(OSError):
            while True:
                client, _ = self.listener.accept()
                threading.Thread(target=self.serve_client, args=(client, not self.sockets), daemon=True).start()
                self.sockets.append(client)

    def serve_client(self, client, is_first):
        if self.is_blackholed:
            return
        upstream = socket.socket()
        self.sockets.append(upstream)
        fault = self.DISCONNECT
        with contextlib.suppress(OSError, EOFError, ValueError):  # select() on a socket that is closed
            upstream.connect(("127.0.0.1", self.server.port))
            for end in client, upstream:
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            upstream.sendall(read_message(client, 4))
            fault = self.forward_messages(client, upstream, is_first)
        self.is_blackholed |= fault == self.BLACKHOLE
        for end in {self.DISCONNECT: [client, upstream], self.BLACKHOLE: []}.get(fault, [client]):
            with contextlib.suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)

    def forward_messages(self, client, upstream, is_first):
        is_logged_in = False
        while True:
            source = select.select([client, upstream], [], [])[0][0]
            sender, target = ("client", upstream) if source is client else ("server", client)
            message = read_message(source, 5)
            if self.as_pooler and sender == "server" and message[:1] == b"K":
                message = message[:5] + struct.pack("!i", 1) + message[9:]
            if is_first and is_logged_in:
                self.messages.append((sender, message))
                if fault := self.inject_fault(self, sender, message):
                    if fault == self.LATE_DELIVERY:
                        client.shutdown(socket.SHUT_RDWR)
                        upstream.sendall(message)
                    return fault
            is_logged_in |= message[:1] == b"Z"
            target.sendall(message)

    def get_messages_from(self, sender):
        return [message for origin, message in self.messages if origin == sender and message[:1] != b"X"]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for end in [self.listener, *self.sockets]:
            with contextlib.suppress(OSError), end:
                end.shutdown(socket.SHUT_RDWR)


def read_message(source, header_size):
    header = source.recv(header_size, socket.MSG_WAITALL)
    if len(header) < header_size:
        raise EOFError
    size = struct.unpack("!i", header[-4:])[0] - 4
    return header + (source.recv(size, socket.MSG_WAITALL) if size else b"")


def build_fault_at_text(sender, text, fault):
    """Returns an inject_fault function for the first message from `sender` that contains `text`."""
    return lambda proxy, origin, message: fault if origin == sender and text in message else None
