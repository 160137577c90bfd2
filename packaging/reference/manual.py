"""The parts of the manual page, in roff."""
import re
from itertools import groupby

from help_text import Command, Option, Program

# Without these escapes, roff substitutes typographic characters, and commands cannot be copied.
ESCAPES = str.maketrans({"\\": r"\e", "-": r"\-", "'": r"\(aq", '"': r"\(dq", "`": r"\(ga", "~": r"\(ti",
                         "^": r"\(ha"})


def escape_for_roff(text: str) -> str:
    escaped = re.sub(r"[^\0-\x7f]", lambda match: rf"\[u{ord(match[0]):04X}]", text.translate(ESCAPES))
    return re.sub(r"^\.", r"\\&.", escaped, flags=re.M)


def format_paragraphs(texts: list[str]) -> list[str]:
    """Indented lines are examples or tables, and are not reflowed."""
    lines = []
    for text in texts:
        for indented, group in groupby(escape_for_roff(text).splitlines(), lambda line: line.startswith(" ")):
            lines += [".PP", ".EX", *group, ".EE"] if indented else [".PP", *group]
    return lines


def format_synopsis(command: Command) -> str:
    name, operands = escape_for_roff(command.name), escape_for_roff(command.operands)
    return rf"\fBpgtangle {name}\fR [\fIOPTION\fR...] \fI{operands}\fR"


def format_option(option: Option) -> list[str]:
    names = ", ".join(rf"\fB{escape_for_roff(name)}\fR" for name in option.names)
    value = rf" \fI{escape_for_roff(option.placeholder)}\fR" if option.placeholder else ""
    return [".TP", names + value, escape_for_roff(option.description)]


def format_section(command: Command) -> list[str]:
    entries = [line for option in command.options for line in format_option(option)]
    return [f".SH PGTANGLE {command.name.upper()}", format_synopsis(command), *format_paragraphs(command.before),
            *entries, *format_paragraphs(command.after)]


def build_parts(program: Program) -> dict[str, list[str]]:
    table = [line for command in program.commands
             for line in (".TP", f".B {escape_for_roff(command.name)}", escape_for_roff(command.summary))]
    return {
        "VERSION": [program.version],
        "SYNOPSIS": [f"{format_synopsis(command)}\n.br" for command in program.commands],
        "DESCRIPTION": [escape_for_roff(program.introduction), *table, *format_paragraphs(program.notes)],
        "COMMANDS": [line for command in program.commands for line in format_section(command)],
    }
