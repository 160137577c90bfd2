#!/usr/bin/env python3
"""Writes data/log_messages.tsv, the server's wording in each language, from its message catalogs.

    tools/log_messages.py /usr/share/locale/*/LC_MESSAGES/postgres-*.mo

Existing lines are kept, so that the file accumulates the catalogs of several server versions.
"""
import gettext
import re
import sys
from pathlib import Path

OUTPUT_PATH = Path(__file__).resolve().parent.parent / "data/log_messages.tsv"
HEADER = """\
# Kind, the server's wording, and for a context its English. Written by tools/log_messages.py.
# The wording is Copyright (c) PostgreSQL Global Development Group, under the PostgreSQL Licence.
"""
WAIT_SUFFIX = "%s on %s after %ld.%03d ms"
TUPLE = 'tuple (%u,%u) in relation "%s"'
MESSAGES = {
    "error_label": ["ERROR", "FATAL"],
    "log_label": ["LOG"],
    "notice_label": ["WARNING", "NOTICE", "INFO", "DEBUG", "PANIC"],
    "detail_label": ["DETAIL:  "],
    "context_label": ["CONTEXT:  "],
    "statement_label": ["STATEMENT:  "],
    "hint_label": ["HINT:  ", "QUERY:  ", "LOCATION:  ", "BACKTRACE:  "],
    "deadlock": ["deadlock detected"],
    "concurrent_update": [
        "could not serialize access due to concurrent update",
        "could not serialize access due to concurrent delete",
        "tuple to be locked was already moved to another partition due to concurrent update"],
    "dependencies": ["could not serialize access due to read/write dependencies among transactions"],
    "lock_timeout": ["canceling statement due to lock timeout"],
    "recovery_conflict": ["canceling statement due to conflict with recovery",
                          "terminating connection due to conflict with recovery"],
    "still_waiting": [f"process %d still waiting for {WAIT_SUFFIX}"],
    "acquired": [f"process %d acquired {WAIT_SUFFIX}"],
    "detected": [f"process %d detected deadlock while waiting for {WAIT_SUFFIX}"],
    "other_wait": [f"process %d failed to acquire {WAIT_SUFFIX}",
                   "process %d avoided deadlock for %s on %s by rearranging queue order after %ld.%03d ms"],
    "statement": ["statement: %s"],
    "timed_statement": ["duration: %s ms  statement: %s"],
    "execute": ["%s %s%s%s: %s"],
    "timed_execute": ["duration: %s ms  %s %s%s%s: %s"],
    "timed_bind": ["duration: %s ms  bind %s%s%s: %s"],
    "fetch": ["execute fetch from"],
    "waits_for": ["Process %d waits for %s on %s; blocked by process %d."],
    "process_statement": ["Process %d: %s"],
    "transaction": ["transaction %u", "speculative token %u of transaction %u"],
    "virtual_transaction": ["virtual transaction %d/%u"],
    "tuple": ["tuple (%u,%u) of relation %u of database %u"],
    "relation": ["relation %u of database %u"],
    "advisory": ["advisory lock [%u,%u,%u,%u]"],
    "inner_statement": ['SQL statement "%s"'],
    "tuple_context": [f"while {action} {TUPLE}" for action in (
        "updating", "deleting", "locking", "inserting index", "rechecking updated", "checking uniqueness of",
        "checking exclusion constraint on")
    ] + ['while locking updated version (%u,%u) of tuple in relation "%s"'],
}


def format_line(kind: str, english: str, catalog: gettext.NullTranslations) -> str:
    text = catalog.gettext(english)
    if kind.endswith("_label"):
        text = re.sub(r":\s*$", "", text)
    if kind.endswith("execute"):
        text = text.replace("%s %s%s%s", catalog.gettext("execute") + " %s")
    if kind == "timed_bind":
        text = text.replace("%s%s%s", "%s")
    return "\t".join([kind, text.replace("\n", "\\n")] + [english] * (kind == "tuple_context")).rstrip("\t")


def main() -> None:
    catalogs = [gettext.NullTranslations()]
    for name in sys.argv[1:]:
        with open(name, "rb") as file:
            catalogs.append(gettext.GNUTranslations(file))
    existing_lines = OUTPUT_PATH.read_text().splitlines() if OUTPUT_PATH.exists() else []
    lines = []
    for kind, messages in MESSAGES.items():
        lines += [format_line(kind, english, catalog) for catalog in catalogs for english in messages]
        lines += [old for old in existing_lines if old.startswith(kind + "\t")]
    OUTPUT_PATH.write_text(HEADER + "".join(f"{text}\n" for text in dict.fromkeys(lines)))


if __name__ == "__main__":
    main()
