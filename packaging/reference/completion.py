"""The parts of the bash and zsh completions. An option's placeholder says what its value is."""
import re
from shlex import quote

from help_text import Command, Option, Program

# For each placeholder, the kind in bash.in and zsh's function.
COMPLETERS = {
    "FILE": ("file", "_files"),
    "DIR": ("directory", "_files -/"),
    "CMD": ("file", "_cmdstring"),
}
FREE_TEXT = ("text", " ")


def format_bash_case(command: Command) -> str:
    values = " ".join(f"[{name}]={quote(' '.join(['choice', *option.choices]))}" if option.choices else
                      f"[{name}]={COMPLETERS.get(option.placeholder, FREE_TEXT)[0]}"
                      for option in command.options if option.placeholder for name in option.names)
    names = " ".join(option.name for option in command.options)
    operand = "file" if command.operands else "text"
    return f"    {command.name}) operand={operand} options={quote(names)} values=({values}) ;;"


def build_bash_parts(program: Program) -> dict[str, list[str]]:
    return {"NAMES": [" ".join(command.name for command in program.commands)],
            "CASES": [format_bash_case(command) for command in program.commands]}


def escape_for_zsh(text: str) -> str:
    return re.sub(r"[][:\\]", r"\\\g<0>", text)


def format_zsh_option(option: Option, name: str) -> str:
    """Marks each option that has a value as repeatable (*), because --help does not say which are."""
    description = f"[{escape_for_zsh(option.description)}]"
    if not option.placeholder:
        return name + description
    choices = " ".join(option.choices)
    action = f"({choices})" if choices else COMPLETERS.get(option.placeholder, FREE_TEXT)[1]
    equals = "=" if name.startswith("--") else ""
    return f"*{name}{equals}{description}:{escape_for_zsh(option.placeholder)}:{action}"


def format_zsh_case(command: Command) -> str:
    specs = [format_zsh_option(option, name) for option in command.options for name in option.names]
    if command.operands:
        specs.append("*:file:_files")
    return " \\\n    ".join([f"{command.name}) _arguments -S", *map(quote, specs)]) + " ;;"


def build_zsh_parts(program: Program) -> dict[str, list[str]]:
    return {"COMMANDS": ["    " + quote(f"{command.name}:{command.summary}") for command in program.commands],
            "CASES": [format_zsh_case(command) for command in program.commands]}
