"""Sample logs, log builders and report accessors for the tests of `pgtangle logs`."""
import json

from support import ROOT, run_pgtangle

SAMPLES = ROOT / "tests/command/logs/samples"
KINDS = ["deadlocks", "serialization_failures", "lock_waits", "lock_timeouts"]
DEFAULT_LOG = (SAMPLES / "pg18-default.log").read_text()
DEFAULT_LOG_TOTALS = (15, 2, 17, 1)
STARTUP_LINE = "2027-01-04 09:00:00.000 UTC [1] LOG:  database system is ready to accept connections\n"


def run_json_report(*arguments, text=None, status=1):
    """Returns the parsed JSON report. `text` (str or bytes) is standard input; `status` is the expected exit status."""
    data = text.encode() if isinstance(text, str) else text or b""
    process = run_pgtangle("logs", "--format", "json", *arguments, input=data, text=False, status=status)
    return json.loads(process.stdout)


def get_totals(report):
    return tuple(report["totals"][kind] for kind in KINDS)


def get_causes(report):
    return [(group["cause"], group["confidence"], group["count"]) for group in report["groups"]]


def format_entry(pid, *lines, time="2027-01-04 10:00:00.000 UTC"):
    return "".join(f"{time} [{pid}] " + line.replace("\n", "\n\t") + "\n" for line in lines)


def format_deadlock(
    victim="UPDATE t SET n = 1 WHERE id = 1", other="UPDATE t SET n = 1 WHERE id = 2", context=None, **entry_options
):
    """Returns the log entry of a deadlock between processes 11 (the victim) and 12."""
    return format_entry(
        11,
        "ERROR:  deadlock detected",
        "DETAIL:  Process 11 waits for ShareLock on transaction 700; blocked by process 12.\n"
        "Process 12 waits for ShareLock on transaction 701; blocked by process 11.\n"
        f"Process 11: {victim[:1023]}\nProcess 12: {other[:1023]}",
        "HINT:  See server log for query details.",
        "CONTEXT:  " + (context or 'while updating tuple (0,1) in relation "t"'),
        f"STATEMENT:  {victim}",
        **entry_options,
    )


def format_statements(pid, *texts):
    return format_entry(pid, *(f"LOG:  statement: {text}" for text in texts))
