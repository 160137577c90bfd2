"""The recipes in docs/programs.md work as they are written."""
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from support.programs import install_node_modules, install_pgtangle
from support import BINDIR, ROOT, find_free_port

PG_PACKAGE_PREFIXES = ("pg", "postgres-", "split2", "xtend")  # node-postgres and its dependencies
PAGE = (ROOT / "docs/programs.md").read_text()
RECIPES = dict(re.findall(r"^### ([^\n]*)\n(?:(?!^#).)*?```sh\n(.*?)```", PAGE, re.MULTILINE | re.DOTALL))


@pytest.fixture(scope="module")
def directory():
    """A copy of the examples, their driver, an installed pgtangle and the default Node.js, which any user can read."""
    with tempfile.TemporaryDirectory() as name:
        shutil.copytree(ROOT / "examples/programs", name, dirs_exist_ok=True)
        for package in Path(install_node_modules()).iterdir():
            if package.name.startswith(PG_PACKAGE_PREFIXES):
                shutil.copytree(package, Path(name, "node_modules", package.name), dirs_exist_ok=True)
        install_pgtangle(name)
        Path(name, "bin/node").symlink_to(shutil.which("node"))
        os.chmod(name, 0o755)
        yield name


def run_recipe(recipe, directory, user):
    port = str(find_free_port())
    path = f"{directory}/bin:{BINDIR}:/usr/bin:{os.environ['PATH']}"
    return subprocess.run(["sh", "-c", recipe.replace("3000", port)], cwd=directory, capture_output=True, text=True,
                          env={"CC": shutil.which("gcc-16") or shutil.which("gcc"), **os.environ, "PATH": path,
                               "PORT": port, "HOME": directory}, user=user)


@pytest.mark.parametrize("name, title", [("Node", "deadlock"), ("Python", "lost update"),
                                         ("A web service", "is broken")])
def test_the_bug_and_its_fix(directory, name, title):
    """The tests below run as the current user, so root runs these without privileges."""
    user = "nobody" if os.geteuid() == 0 else None
    buggy = run_recipe(RECIPES[name], directory, user)
    assert buggy.returncode == 1 and title in buggy.stdout.splitlines()[0], buggy
    fixed = run_recipe(re.sub(r"('(?:node|python3) [^']*)'", r"\1 --fixed'", RECIPES[name]), directory, user)
    assert fixed.returncode == 0 and "Searched to the end" in fixed.stdout, fixed


@pytest.mark.parametrize("name, file_name, command, message", [
    ("pytest", "test_races.py", "python3 -m pytest -q -p no:cacheprovider", "withdraw.py:12"),
    ("`node --test`", "races.test.js", "node --test", "transfer.js:12")])
def test_a_test_runner_fails_on_the_bug_and_passes_on_its_fix(directory, name, file_name, command, message):
    source = re.search(rf"^### From {name}\n.*?```\w+\n(.*?)```", PAGE, re.MULTILINE | re.DOTALL)[1]
    Path(directory, file_name).write_text(source)
    fixed = run_recipe(f"{command} {file_name}", directory, None)
    Path(directory, file_name).write_text(source.replace(" --fixed", ""))
    buggy = run_recipe(f"{command} {file_name}", directory, None)
    assert fixed.returncode == 0, fixed
    assert buggy.returncode == 1 and message in buggy.stdout, buggy
