"""Scenarios for the tests of the reports of check and replay."""
from support import ROOT

EXAMPLES = ROOT / "examples"
# Those of faults/ fail only with --fault.
BUGS = sorted(set(EXAMPLES.glob("*/*.bug.sql")) - set(EXAMPLES.glob("faults/*")))
DEADLOCK = EXAMPLES / "deadlocks/transfer.bug.sql"
FIXED = EXAMPLES / "deadlocks/transfer.fixed.sql"
LOST_UPDATE = EXAMPLES / "anomalies/lost-update.sql"

MARKUP = "</text></svg></pre><img src=x onerror=alert(1)><script>alert(2)</script>]]>&amp;{{body}}\"'"
CONTROL_CHARACTERS = "\x1b]0;title\x07\x1b[2J\x08\x9b\u202e\ufffe\uffff"


def write_file(directory, text, name="s.sql"):
    (directory / name).write_text(text)
    return directory / name


def build_scenario_containing(text):
    """Returns a scenario with a deadlock and a violated invariant, and `text` in its names, keys and results."""
    table = '"' + text[:40].replace('"', '""') + '"'
    return f"""
CREATE TABLE {table} (id text PRIMARY KEY, n int);
INSERT INTO {table} VALUES ($${text}$$, 0), ('b', 0);
-- @invariant {text}
SELECT sum(n) = 4 FROM {table};
-- @actor ana
BEGIN;
SELECT $${text}$$ AS shown;
UPDATE {table} SET n = n + 1 WHERE id = $${text}$$;
UPDATE {table} SET n = n + 1 WHERE id = 'b';
COMMIT;
-- @actor bo
BEGIN;
UPDATE {table} SET n = n + 1 WHERE id = 'b';
UPDATE {table} SET n = n + 1 WHERE id = $${text}$$;
COMMIT;
"""
