"""The manual's links resolve, its flags exist, and its commands run."""
import os
import re
import shutil
import subprocess

import pytest

from support import BINDIR, BUILD, ROOT, run_pgtangle

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md")), ROOT / "src/engine/dpor/README.md"]
COMMANDS = re.findall(r"^  (\w+)  ", run_pgtangle("--help").stdout, re.MULTILINE)


def find_command_lines(page):
    for block in re.findall(r"^```(?:sh|console)\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL):
        yield from re.findall(r"^(?:\$ )?(pgtangle .*)", block.replace("\\\n", " "), re.MULTILINE)


# The other commands need the reader's server or programs, or have their own tests.
RUNNABLE_COMMANDS = sorted({line for page in PAGES for line in find_command_lines(page)
                            if re.match(r"pgtangle (check|replay) ", line)
                            and not re.search(r" -d |--actor|--pg-bindir|--setup", line)})


def list_anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_and_flags(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists() and (not anchor or anchor in list_anchors(target)), (path, anchor)
    for line in find_command_lines(page):
        command, *arguments = re.sub(r"'[^']*'|\"[^\"]*\"|([#|]| -- ).*", "", line).split()[1:]
        if command in COMMANDS:
            known_flags = re.findall(r"--[\w-]+", run_pgtangle(command, "--help").stdout)
            used_flags = {argument.partition("=")[0] for argument in arguments if argument.startswith("--")}
            assert used_flags <= set(known_flags), line


def test_every_page_is_linked_from_the_readme():
    linked = set(re.findall(r"\]\(docs/(\w+\.md)", (ROOT / "README.md").read_text()))
    assert linked == {page.name for page in (ROOT / "docs").glob("*.md")}


def run_shell(line, directory):
    path = os.pathsep.join(map(str, [BUILD, BINDIR, os.environ["PATH"]]))
    return subprocess.run(["bash", "-c", line], cwd=directory, env={**os.environ, "PATH": path}, capture_output=True,
                          text=True, timeout=300)


@pytest.mark.parametrize("line", RUNNABLE_COMMANDS)
def test_command_runs(line, tmp_path):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    shutil.copy(ROOT / "examples/deadlocks/transfer.bug.sql", tmp_path / "transfer.sql")
    result = run_shell(line, tmp_path)
    assert result.returncode in (0, 1) and not result.stderr


def test_readme_shows_real_output():
    transcript = re.search(r"```console\n\$ (.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)[1]
    command, *documented_lines = transcript.splitlines()
    output_lines = iter(run_shell(command, ROOT).stdout.splitlines())
    assert all(line in output_lines for line in documented_lines if line != "...")
