"""Programs reach only the proxy, their own sockets, and what --allow-connect names."""
import contextlib
import os
import select
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest

from support.programs import ACCOUNTS, build_actor_flags, build_psql_command, build_update_sql, install_pgtangle
from support.scenario import create_database
from support import BINDIR, PGTANGLE, find_free_port

# Each entry: the family and type of the test's socket, its host, and how the program reaches `address`.
CONNECTIONS = {
    "tcp": ("AF_INET", "SOCK_STREAM", "127.0.0.1", "client.connect(address)"),
    "tcp-wildcard-host": ("AF_INET", "SOCK_STREAM", "127.0.0.1", "client.connect(('0.0.0.0', address[1]))"),
    "tcp-ipv6": ("AF_INET6", "SOCK_STREAM", "::1", "client.connect(address)"),
    "tcp-ipv4-mapped": ("AF_INET", "SOCK_STREAM", "127.0.0.1",
                        "socket(AF_INET6).connect(('::ffff:127.0.0.1', address[1]))"),
    "tcp-fast-open": ("AF_INET", "SOCK_STREAM", "127.0.0.1", "client.sendto(b'x', MSG_FASTOPEN, address)"),
    "udp-connect": ("AF_INET", "SOCK_DGRAM", "127.0.0.1", "client.connect(address); client.send(b'x')"),
    "udp-sendto": ("AF_INET6", "SOCK_DGRAM", "::1", "client.sendto(b'x', address)"),
    "udp-sendmsg": ("AF_INET", "SOCK_DGRAM", "127.0.0.1", "client.sendmsg([b'x'], [], 0, address)"),
    "unix": ("AF_UNIX", "SOCK_STREAM", None, "client.connect(address)"),
    "unix-relative-symlink": ("AF_UNIX", "SOCK_STREAM", None, "os.symlink(address, 'link'); client.connect('link')"),
    "unix-datagram": ("AF_UNIX", "SOCK_DGRAM", None, "client.sendto(b'x', address)"),
    "unix-abstract": ("AF_UNIX", "SOCK_STREAM", "abstract", "client.connect(address)"),
}
READERS = build_actor_flags(build_psql_command("SELECT 1"), build_psql_command("SELECT 2"))


def choose_address(directory, family, host):
    """Returns an unused address, and its spelling in --allow-connect."""
    if host == "abstract":
        return f"\0{directory}", f"@{directory}"
    if family == "AF_UNIX":
        return str(directory / "s"), str(directory / "s")
    if family == "AF_INET6" and not Path("/proc/net/if_inet6").exists():
        pytest.skip("needs IPv6")
    port = find_free_port()
    return (host, port), f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


@contextlib.contextmanager
def open_listener(family, socket_type, address):
    with socket.socket(getattr(socket, family), getattr(socket, socket_type)) as listener:
        listener.bind(address)
        if socket_type == "SOCK_STREAM":
            listener.listen()
        yield listener


def has_traffic(listener):
    return bool(select.select([listener], [], [], 0)[0])


def write_client(workspace, family, socket_type, address, statements):
    return workspace.write_python(f"import os\nfrom socket import *\naddress = {address!r}\n"
                                  f"client = socket({family}, {socket_type})\n{statements}\n")


@pytest.mark.parametrize("name", CONNECTIONS)
def test_a_foreign_socket_is_refused_unless_allowed(workspace, name):
    family, socket_type, host, statement = CONNECTIONS[name]
    address, destination = choose_address(workspace.directory, family, host)
    command = "rm -f link; " + write_client(workspace, family, socket_type, address, statement)
    with open_listener(family, socket_type, address) as listener:
        # The program's exit status is ignored, as if it handled the error.
        errors = workspace.expect_error("--setup-command", f"{command}; true", *READERS)
        assert f" to {destination}: " in errors and f"--allow-connect {destination}" in errors
        assert not has_traffic(listener)
        workspace.run("--setup-command", command, "--allow-connect", destination, *READERS, status=0)
        assert has_traffic(listener)


@pytest.mark.parametrize("name", CONNECTIONS)
def test_a_program_reaches_its_own_socket(workspace, name):
    family, socket_type, host, statement = CONNECTIONS[name]
    address, _ = choose_address(workspace.directory, family, host)
    listen = "server.listen()" if socket_type == "SOCK_STREAM" else ""
    statements = f"server = socket({family}, {socket_type})\nserver.bind(address)\n{listen}\n{statement}"
    workspace.run("--setup-command", write_client(workspace, family, socket_type, address, statements), *READERS,
                  status=0)


def test_a_program_reaches_its_own_multipath_listener(workspace):
    """Go listens with Multipath TCP by default, where the kernel has it."""
    (_, port), _ = choose_address(workspace.directory, "AF_INET6", "::1")
    command = workspace.write_python(f"""
        from socket import *
        try:
            server = socket(AF_INET6, SOCK_STREAM, IPPROTO_MPTCP)
        except OSError:
            server = socket(AF_INET6)
        server.setsockopt(IPPROTO_IPV6, IPV6_V6ONLY, 0)
        server.bind(('::ffff:127.0.0.1', {port}))
        server.listen()
        create_connection(('127.0.0.1', {port}))
    """)
    workspace.run("--setup-command", command, *READERS, status=0)


def test_an_address_without_a_listener_is_an_ordinary_error(workspace):
    with open_listener("AF_UNIX", "SOCK_STREAM", str(workspace.directory / "stale")):
        pass
    command = workspace.write_python(f"""
        from errno import *
        from socket import *
        assert socket().connect_ex(('127.0.0.1', {find_free_port()})) == ECONNREFUSED
        assert socket(AF_UNIX).connect_ex('stale') == ECONNREFUSED
        assert socket(AF_UNIX).connect_ex('absent') == ENOENT
        assert getaddrinfo('localhost', 80)
    """)
    workspace.run("--setup-command", command, *READERS, status=0)


def test_a_failed_bind_does_not_make_a_socket_the_programs_own(workspace):
    path = str(workspace.directory / "s")
    statements = "try:\n    socket(AF_UNIX).bind(address)\nexcept OSError:\n    client.connect(address)"
    with open_listener("AF_UNIX", "SOCK_STREAM", path) as listener:
        assert path in workspace.expect_error("--setup-command",
                                              write_client(workspace, "AF_UNIX", "SOCK_STREAM", path, statements),
                                              *READERS)
        assert not has_traffic(listener)


def test_io_uring_is_unavailable(workspace):
    command = workspace.write_python("""
        import ctypes, errno
        IO_URING_SETUP = 425
        assert ctypes.CDLL(None, use_errno=True).syscall(IO_URING_SETUP, 1, ctypes.create_string_buffer(120)) == -1
        assert ctypes.get_errno() == errno.ENOSYS
    """)
    workspace.run("--setup-command", command, *READERS, status=0)


def test_an_actor_that_retries_forever_ends_the_check(workspace):
    address, destination = choose_address(workspace.directory, "AF_INET", "127.0.0.1")
    command = workspace.write_python(
        f"import socket, time\nwhile socket.socket().connect_ex({address!r}): time.sleep(0.1)")
    with open_listener("AF_INET", "SOCK_STREAM", address):
        assert f"--allow-connect {destination}" in workspace.expect_error(*build_actor_flags(command, command))


@pytest.mark.parametrize("command, flags", [("check", []), ("replay", ["--schedule", "a,b"])])
def test_a_database_in_the_programs_own_dotenv_is_not_changed(workspace, server, command, flags):
    database = create_database(server)
    server.run_sql(ACCOUNTS, dbname=database)
    workspace.write(".env", server.conninfo(database))
    actor = f'{build_psql_command(build_update_sql(1))} "$(cat .env)"'
    errors = workspace.expect_error(*build_actor_flags(actor, actor), *flags, command=command)
    assert f"refused a connection from psql to 127.0.0.1:{server.port}" in errors
    assert server.run_sql("SELECT balance FROM accounts WHERE id = 1", dbname=database) == [(100,)]


def test_the_replay_command_repeats_the_flag(workspace):
    transfers = [build_psql_command("BEGIN", build_update_sql(first), build_update_sql(second), "COMMIT")
                 for first, second in [(1, 2), (2, 1)]]
    destination = f"localhost:{find_free_port()}"
    output = workspace.run(*build_actor_flags(*transfers), "--allow-connect", destination, status=1).stdout
    assert f"--allow-connect {destination}" in output


@pytest.mark.parametrize("value", ["", "localhost", ":5432", "localhost:0", "localhost:65536", "::1:5432",
                                   "redis://localhost:6379"])
def test_a_malformed_destination_is_rejected(workspace, value):
    assert f'"{value}" is neither HOST:PORT' in workspace.expect_error("--allow-connect", value, *READERS)


def test_the_flag_needs_a_program(workspace):
    assert "applies to programs" in workspace.expect_error("--allow-connect", "localhost:5432", "schema.sql")


def test_a_kernel_that_cannot_confine_is_reported(workspace):
    """The kernel allows one seccomp listener for each process, so a check inside a check gets none."""
    inner_check = f"{PGTANGLE} check --pg-bindir {BINDIR} --setup schema.sql --actor 'touch ran' --actor 'touch ran'"
    assert "could not install a seccomp filter" in workspace.expect_error("--setup-command", inner_check, *READERS)
    assert not (workspace.directory / "ran").exists()


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root")
@pytest.mark.parametrize("privileges", [["--reuid=nobody", "--regid=nogroup", "--clear-groups"],
                                        ["--bounding-set=-sys_ptrace,-sys_admin"]], ids=["user", "container-root"])
def test_confinement_needs_no_privilege(server, privileges):
    with tempfile.TemporaryDirectory() as directory:
        os.chmod(directory, 0o777)
        Path(directory, "schema.sql").write_text("CREATE EXTENSION dblink;")
        command = ["setpriv", *privileges, install_pgtangle(directory), "check", "--pg-bindir", BINDIR,
                   "--setup", "schema.sql"]
        for actor, status in [(build_psql_command("SELECT 1"), 0),
                              (f"{build_psql_command('SELECT 1')} '{server.conninfo()}'", 2),
                              (build_psql_command(f"SELECT dblink_connect('{server.conninfo()}')"), 2)]:
            completed = subprocess.run([*command, *build_actor_flags(actor, actor)], cwd=directory, capture_output=True,
                                       text=True, timeout=120)
            assert completed.returncode == status, completed
            assert (f"127.0.0.1:{server.port}" in completed.stderr) == (status == 2), completed
