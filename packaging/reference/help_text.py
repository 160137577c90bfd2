"""Parses the commands and their options from the program's --help output."""
import re
import subprocess
from dataclasses import dataclass

COMMAND = re.compile(r"^  ([a-z][a-z-]*) +(\S.*)$", re.M)
OPTION = re.compile(r"^  (?:(-\w), )?(--[\w-]+)(?:=(\S+))? +(\S.*)$", re.M)
# "text, json or html", as a whole description or after its colon.
CHOICES = re.compile(r"(?:^|: )((?:[a-z_-]+, )*[a-z_-]+,? or [a-z_-]+)(?:$|[;,.] )")


@dataclass
class Option:
    short: str
    name: str
    placeholder: str  # empty for a switch
    description: str

    @property
    def names(self) -> list[str]:
        return [name for name in (self.short, self.name) if name]

    @property
    def choices(self) -> list[str]:
        if self.placeholder.islower():
            return [self.placeholder]
        match = CHOICES.search(re.sub(r" \(.*?\)", "", self.description))
        return re.split(r",? or |, ", match[1]) if match else []


@dataclass
class Command:
    name: str
    summary: str
    operands: str
    options: list[Option]
    before: list[str]  # the paragraphs on either side of the options
    after: list[str]


@dataclass
class Program:
    version: str
    introduction: str
    commands: list[Command]
    notes: list[str]


def run_help(path: str, *arguments: str) -> list[str]:
    """Runs the program and returns the paragraphs of its output."""
    result = subprocess.run([path, *arguments], stdout=subprocess.PIPE, encoding="utf-8", check=True,
                            env={"LC_ALL": "C.UTF-8"})
    return re.split(r"\n\n+", result.stdout.rstrip())


def read_command(path: str, name: str, summary: str) -> Command:
    usage, *paragraphs = run_help(path, name, "--help")
    lists = [index for index, text in enumerate(paragraphs) if re.match(r"[\w ]+ Options:\n", text)]
    options = [Option(*fields) for index in reversed(lists) for fields in OPTION.findall(paragraphs[index])]
    return Command(name, summary, usage.partition("]")[2].strip(), options,
                   paragraphs[:lists[0]], paragraphs[lists[-1] + 1:])


def read_program(path: str) -> Program:
    introduction, _usage, table, *notes = run_help(path, "--help")
    commands = [read_command(path, name, summary) for name, summary in COMMAND.findall(table)]
    return Program(run_help(path, "--version")[0], introduction, commands, notes)
