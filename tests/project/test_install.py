"""meson install, and the manual page and completions that are generated from --help."""
import os
import pty
import re
import select
import subprocess

import pytest

from support import BUILD, ROOT, run_pgtangle


@pytest.fixture(scope="module")
def installed_files(tmp_path_factory):
    """Maps the last two path components of each installed file to its path."""
    root = tmp_path_factory.mktemp("installed")
    subprocess.run(["meson", "install", "-C", BUILD, "--no-rebuild", "--quiet", "--destdir", root],
                   check=True)
    return {"/".join(path.parts[-2:]): path for path in root.rglob("*")}


@pytest.fixture(scope="module")
def options():
    """Maps each command to its long options."""
    names = re.findall(r"^  ([a-z]+) ", run_pgtangle("--help").stdout.split("\n\n")[2], re.M)
    assert {"check", "replay", "stress", "spec"} <= set(names)
    return {name: re.findall(r"^  (?:-\w, )?(--[\w-]+)", run_pgtangle(name, "--help").stdout, re.M)
            for name in names}


def test_the_installed_program_has_the_projects_version(installed_files):
    version = re.search(r" version: '(.*)'", (ROOT / "meson.build").read_text())[1]
    printed = subprocess.check_output([installed_files["bin/pgtangle"], "--version"], text=True)
    assert printed == f"pgtangle {version}\n"
    assert {"include/pgtangle.h", "docs/install.md"} <= installed_files.keys()


def test_the_manual_has_every_command_option_and_example(installed_files, options):
    result = subprocess.run(["groff", "-man", "-ww", "-Tutf8", "-P-cbou", installed_files["man1/pgtangle.1"]],
                            capture_output=True, encoding="utf-8", check=True)
    assert result.stderr == ""
    sections = dict(re.findall(r"^PGTANGLE (\w+)\n(.*?)(?=^\S)", result.stdout, re.M | re.S))
    for command, names in options.items():
        examples = re.findall(r"^  (.*pgtangle [^…\n]*)$", run_pgtangle(command, "--help").stdout, re.M)
        assert examples, f"{command} --help has no example"
        assert [text for text in names + examples if text not in sections[command.upper()]] == []


class Shell:
    """An interactive shell on a terminal, in which pgtangle prints its arguments."""

    def __init__(self, argv, setup, directory):
        self.terminal, slave_fd = pty.openpty()
        self.process = subprocess.Popen(["setsid", "-cw", *argv], stdin=slave_fd, stdout=slave_fd, stderr=slave_fd,
                                        cwd=directory,
                                        env={"PATH": os.environ["PATH"], "TERM": "vt100", "HOME": str(directory)})
        os.close(slave_fd)
        self.send_line(f"{setup}; pgtangle() {{ printf 'got<%s>\\n' \"$*\"; }}; pgtangle")

    def send_line(self, keys):
        os.write(self.terminal, keys.encode() + b"\n")
        output = b""
        while not (match := re.search(rb"got<([^%]*)>", output)):
            assert select.select([self.terminal], [], [], 30)[0], output
            output += os.read(self.terminal, 4096)
        return match[1].decode()

    def close(self):
        os.close(self.terminal)
        self.process.wait()


@pytest.fixture(scope="module", params=["bash", "zsh"])
def shell(request, installed_files, tmp_path_factory):
    directory = tmp_path_factory.mktemp("work")
    (directory / "two words.spec").touch()
    (directory / "tools").mkdir()
    if request.param == "bash":
        interactive_shell = Shell(["bash", "--norc"], f". {installed_files['completions/pgtangle']}", directory)
    else:
        functions = installed_files["site-functions/_pgtangle"].parent
        interactive_shell = Shell(["zsh", "-f"], f"fpath+={functions}; autoload compinit; compinit -uD", directory)
    yield interactive_shell
    interactive_shell.close()


@pytest.mark.parametrize("keys, completed", [
    ("sp\t", "spec"),
    ("--v\t", "--version"),
    ("spec tw\t", "spec two words.spec"),
    ("spec --pg-bindir t\t", "spec --pg-bindir tools"),
    ("spec --pg-bindir=t\t", "spec --pg-bindir=tools"),
    ("spec --pg-bindir=\t", "spec --pg-bindir=tools"),
    ("spec --timeout tw\t", "spec --timeout tw"),
    ("spec -d tw\t", "spec -d tw"),
    ("locks --format j\t", "locks --format json"),
    ("locks --watch --format=t\t", "locks --watch --format=text"),
    ("locks tw\t", "locks tw"),
    ("che\t", "check"),
    ("check tw\t", "check two words.spec"),
    ("check --format ju\t", "check --format junit"),
    ("check --export \t", "check --export spec"),
    ("replay --format=h\t", "replay --format=html"),
    ("stress --setup tw\t", "stress --setup two words.spec"),
])
def test_completion(shell, keys, completed):
    assert shell.send_line(f"pgtangle {keys}").rstrip("/") == completed


def test_every_option_is_completed(shell, options):
    for command, names in options.items():
        for name in names:
            if sum(other.startswith(name[:-1]) for other in names) == 1:
                assert shell.send_line(f"pgtangle {command} {name[:-1]}\t").rstrip("=") == f"{command} {name}"


def test_the_bash_completion_passes_shellcheck(installed_files):
    subprocess.run(["shellcheck", installed_files["completions/pgtangle"]], check=True)
