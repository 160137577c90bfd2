"""For a --setup-command of stress -d, the proxy's connections to the server use TLS as -d says."""
import shutil
import subprocess

import pytest

from support import Server


@pytest.fixture(scope="module")
def tls_server():
    """A server that rejects every unencrypted connection."""
    server = Server(ssl="on")
    subprocess.run(["openssl", "req", "-new", "-x509", "-days", "1", "-nodes", "-subj", "/CN=localhost",
                    "-out", "server.crt", "-keyout", "server.key"], cwd=server.data, check=True, capture_output=True)
    shutil.chown(server.data / "server.key", server.data.stat().st_uid)
    (server.data / "pg_hba.conf").write_text("hostssl all all 127.0.0.1/32 trust\n")
    with server:
        yield server


@pytest.mark.parametrize("ssl_mode", ["prefer", "require"])
def test_large_messages_and_connection_loss_over_tls(workspace, tls_server, ssl_mode):
    program = workspace.write_python("""
        from wire import *
        client = Client(); value = b'x' * 20_000_000
        assert dict(client.exchange(build_statement('SELECT $1::text', value) + SYNC))['D'][6:] == value
        responses = client.exchange(query('SELECT pg_terminate_backend(pg_backend_pid())'))
        assert parse_fields(responses[-1][1])['C'] == '57P01'
    """)
    workspace.write("readers.sql", "-- @actor a\n-- @actor b\nSELECT 1;\n")
    workspace.run("-d", f"{tls_server.conninfo()} sslmode={ssl_mode}", "--setup-command", program, "--rounds=3",
                  "readers.sql", command="stress", status=0)
