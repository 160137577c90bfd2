"""generate.py man|bash|zsh PROGRAM TEMPLATE: prints the template with its @PARTS@ filled in."""
import re
import sys
from pathlib import Path

import completion
import manual
from help_text import read_program

KINDS = {"man": manual.build_parts, "bash": completion.build_bash_parts, "zsh": completion.build_zsh_parts}


def main(kind: str, program: str, template: str) -> None:
    parts = KINDS[kind](read_program(program))
    text = re.sub(r"@([A-Z]+)@", lambda match: "\n".join(parts[match[1]]), Path(template).read_text("utf-8"))
    sys.stdout.buffer.write(text.encode())


if __name__ == "__main__":
    main(*sys.argv[1:])
