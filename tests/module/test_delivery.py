"""How a temporary server gets the module, its locale and its settings."""
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from support import BINDIR, BUILD, MAJOR_VERSION
from support.image import DRIVER, DriverError, ImageServer

PREBUILT_LIBRARY = BUILD / f"module/pgtangle-{MAJOR_VERSION}.so"


def write_script(path, command):
    path.write_text(f"#!/bin/sh\n{command}\n")
    path.chmod(0o755)


@pytest.fixture
def environment(directory):
    """Selects an installation that has no prebuilt module, and an empty cache."""
    for name in "bin", "pgtangle":
        (directory / name).mkdir()
        (directory / name).chmod(0o755)
    for name in "postgres", "initdb", "pg_config":
        write_script(directory / "bin" / name, f'exec {BINDIR / name} "$@"')
    return {"PGTANGLE_TEST_BINDIR": str(directory / "bin"), "XDG_CACHE_HOME": str(directory)}


def fetch_value(server, sql):
    return server.connect().execute(sql).fetchone()[0]


def save_and_get_library(**options):
    with ImageServer(**options) as server:
        server.run_command("save")
        return Path(fetch_value(server, "SHOW pgtangle.library"))


def test_module_is_compiled_once_for_concurrent_servers(directory, environment):
    write_script(directory / "cc", f'echo run >>{directory}/compiler.log; exec "${{REAL_CC:-gcc}}" "$@" -O0')
    environment |= {"CC": str(directory / "cc"), "REAL_CC": shutil.which("gcc-16") or ""}
    with ThreadPoolExecutor() as pool:
        libraries = set(pool.map(lambda _: save_and_get_library(environment=environment), range(3)))
    assert (directory / "compiler.log").read_text() == "run\n"
    assert libraries == set(directory.glob("pgtangle/module-*"))


def test_missing_headers_name_the_package(directory, environment):
    write_script(directory / "bin/pg_config", f"echo {directory}")
    with pytest.raises(DriverError, match=f"apt-get install postgresql-server-dev-{MAJOR_VERSION}"):
        ImageServer(environment=environment)
    assert list(directory.glob("pgtangle/module-*")) == []


def test_missing_compiler_names_the_package(directory, environment):
    with pytest.raises(DriverError, match="found no C compiler\n.*apt-get install gcc-16"):
        ImageServer(environment={**environment, "CC": "", "PATH": str(directory)})


def test_compiler_failure_is_shown(directory, environment):
    write_script(directory / "cc", "echo unknown standard >&2; exit 1")
    with pytest.raises(DriverError, match="could not compile the server module:\nunknown standard"):
        ImageServer(environment={**environment, "CC": str(directory / "cc")})


@pytest.mark.skipif(not BINDIR.is_relative_to("/usr/lib/postgresql") or not PREBUILT_LIBRARY.exists(),
                    reason="the build has no module for this installation")
@pytest.mark.parametrize("prefix_mode", [0o755, 0o700])
def test_installed_program_needs_no_compiler(directory, prefix_mode):
    for source, name in (DRIVER, "bin"), (PREBUILT_LIBRARY, "lib/pgtangle"):
        (directory / name).mkdir(parents=True)
        shutil.copy(source, directory / name)
    directory.chmod(prefix_mode)
    library = save_and_get_library(driver=directory / "bin" / DRIVER.name, environment={"CC": "false"})
    assert library.read_bytes() == PREBUILT_LIBRARY.read_bytes()


def test_default_locale_classifies_non_ascii_letters():
    with ImageServer() as server:
        assert fetch_value(server, r"SELECT lower('ÉЖ') || upper('é') || ('É' ILIKE 'é' AND 'é' ~ '^\w$')") == "éжÉtrue"


def test_settings_are_applied():
    with ImageServer("shared_preload_libraries", "pg_stat_statements", "max_wal_size", "2MB",
                     "search_path", "a, b") as server:
        assert fetch_value(server, "SHOW search_path") == "a, b"
        assert fetch_value(server, "SHOW pg_stat_statements.track") == "top"
        assert fetch_value(server, "SHOW max_wal_size") == "1TB"
