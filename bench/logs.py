#!/usr/bin/python3
"""Times `pgtangle logs` against grep and pgBadger on the log of a real pgbench run, and measures its memory.

Run `./dev build` first; it needs PostgreSQL 15 or later, GNU time and pgbadger. Programs alternate, and each
figure is the best round of a whole process on a cached file. A wrong count stops the run.
"""
import argparse
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "tests"))
import support  # noqa: E402

MB = 10**6
SAMPLE_SIZE = 10 * MB
EXPORTED_SIZE = 40 * MB
COMPRESSED_FILES = [("gzip", "pg.log.gz"), ("zstd", "pg.log.zst")]
TRANSFER = """\\set a random(1, 4)
\\set b random(1, 4)
BEGIN;
UPDATE pgbench_accounts SET abalance = abalance - 1 WHERE aid = :a;
\\sleep 2 ms
UPDATE pgbench_accounts SET abalance = abalance + 1 WHERE aid = :b;
COMMIT;
"""
SECTIONS = "hourly type query session connection temporary checkpoint autovacuum".split()
PGBADGER = ["pgbadger", "-q", "-f", "stderr", "-j", str(os.cpu_count()), "--nograph", "--no-prettify",
            "--no-multiline", "--noexplain", "-x", "text", "-o", "-",
            *(f"--disable-{name}" for name in SECTIONS)]
DEADLOCK = """{time} [{a}] LOG:  process {a} still waiting for ShareLock on transaction {y} after 1000.1 ms
{time} [{a}] DETAIL:  Process holding the lock: {b}. Wait queue: {a}.
{time} [{a}] CONTEXT:  while updating tuple ({x},2) in relation "{table}"
{time} [{a}] STATEMENT:  UPDATE {table} SET n = n + 1 WHERE id = {y}
{time} [{b}] ERROR:  deadlock detected
{time} [{b}] DETAIL:  Process {b} waits for ShareLock on transaction {x}; blocked by process {a}.
\tProcess {a} waits for ShareLock on transaction {y}; blocked by process {b}.
\tProcess {b}: UPDATE {table} SET n = n + 1 WHERE id = {x}
\tProcess {a}: UPDATE {table} SET n = n + 1 WHERE id = {y}
{time} [{b}] HINT:  See server log for query details.
{time} [{b}] CONTEXT:  while updating tuple ({x},1) in relation "{table}"
{time} [{b}] STATEMENT:  UPDATE {table} SET n = n + 1 WHERE id = {x}
"""


def record_logs(directory: Path, size: int) -> None:
    """Writes one run's log as pg.log, pg.csv and pg.json, and the server's count as the file "deadlocks"."""
    with support.Server(logging_collector="on", log_destination="stderr,csvlog,jsonlog", log_rotation_size=0,
                        log_rotation_age=0, log_filename="pg.log", log_line_prefix="%m [%p] %q%u@%d ",
                        log_min_duration_statement=0, log_lock_waits="on", deadlock_timeout="100ms",
                        synchronous_commit="off") as server:
        pgbench: list[str | Path] = [support.BINDIR / "pgbench", server.conninfo()]
        (directory / "transfer.sql").write_text(TRANSFER)
        subprocess.run([*pgbench, "-iq", "-s", "8"], check=True, capture_output=True)
        while (server.data / "log/pg.log").stat().st_size < size:
            subprocess.run([*pgbench, "-n", "-c", "8", "-T", "3", "-b", "tpcb-like@39",
                            "-f", f"{directory}/transfer.sql@1"], check=True, capture_output=True)
        support.wait_until(lambda: server.run_sql(
            "SELECT count(*) FROM pg_stat_activity WHERE application_name = 'pgbench'") == [(0,)])
        (count,), = server.run_sql("SELECT sum(deadlocks) FROM pg_stat_database")
        (directory / "deadlocks").write_text(str(count))
        for name in ("pg.log", "pg.csv", "pg.json"):
            shutil.move(server.data / "log" / name, directory / name)


def measure_seconds(command: list[str | Path]) -> float:
    start_time = time.perf_counter()
    # Into a pipe, because grep stops at the first match when it writes to /dev/null.
    subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    return time.perf_counter() - start_time


def parse_deadlock_count(output: bytes) -> int:
    return int(json.loads(output)["totals"]["deadlocks"])


def compare_with_grep(path: Path, expected: int, rounds: int) -> float:
    command: list[str | Path] = [support.PGTANGLE, "logs", path]
    grep: list[str | Path] = ["zgrep" if path.suffix == ".gz" else "zstdgrep" if path.suffix == ".zst" else "grep",
                              "-c", "deadlock detected", path]
    deadlock_count = parse_deadlock_count(subprocess.run([*command, "--format", "json"], capture_output=True).stdout)
    assert deadlock_count == expected, (path, deadlock_count, expected)
    times = [(measure_seconds(command), measure_seconds(grep)) for _ in range(rounds)]
    best, best_grep = min(pair[0] for pair in times), min(pair[1] for pair in times)
    size = (path.with_suffix("") if path.suffix in (".gz", ".zst") else path).stat().st_size / MB
    print(f"{path.name:11}{size:6.0f} MB {best:6.3f} s {size / best:6.0f} MB/s "
          f"{best / best_grep:5.2f} x the time of {grep[0]} -c")
    return best


def compare_with_pgbadger(path: Path, pgtangle_seconds: float) -> None:
    """pgBadger's time is its CPU time divided by the core count, which other load does not inflate."""
    before = os.times()
    subprocess.run([*PGBADGER, path], check=True, stdout=subprocess.PIPE)
    after = os.times()
    cpu_seconds = after.children_user + after.children_system - before.children_user - before.children_system
    pgbadger_seconds = cpu_seconds / (os.cpu_count() or 1)
    print(f"pgBadger takes at least {pgbadger_seconds:.1f} s on {path.name}, "
          f"{pgbadger_seconds / pgtangle_seconds:.0f} times as long")


def write_sample(log: Path, sample: Path) -> int:
    """Writes the start of the log, and returns the number of deadlocks in it."""
    with open(log, "rb") as file:
        lines = file.readlines(SAMPLE_SIZE)
    sample.write_bytes(b"".join(lines))
    return sum(line.endswith(b"ERROR:  deadlock detected\n") for line in lines)


def write_exports(log: Path, directory: Path) -> int:
    """Writes the start of the log in Cloud SQL's two JSON forms, and returns the number of deadlocks in it."""
    with open(log) as file:
        messages = re.split(r"\n(?!\t)", "".join(file.readlines(EXPORTED_SIZE)).strip())
    resource = {"type": "cloudsql_database", "labels": {"database_id": "demo:db1", "region": "europe"}}
    records = [{"insertId": f"s=0a1b;i={number}", "resource": resource, "textPayload": text,
                "timestamp": f"{text[:10]}T{text[11:23]}Z"} for number, text in enumerate(messages)]
    (directory / "lines.json").write_text("".join(json.dumps(record) + "\n" for record in records))
    (directory / "array.json").write_text("[\n" + ",\n".join(
        json.dumps(record, separators=(",\n    ", ": ")) for record in reversed(records)) + "\n]\n")
    return sum(text.endswith("ERROR:  deadlock detected") for text in messages)


def measure_memory(label: str, chunks: Iterable[bytes], expected: int) -> None:
    with subprocess.Popen(["time", "-qf", "%M %U %S", support.PGTANGLE, "logs", "--format", "json"],
                          stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdin
        size = sum(map(process.stdin.write, chunks))
        output, usage = process.communicate()
    assert parse_deadlock_count(output) == expected
    kilobytes, user, system = map(float, usage.split())
    peak = kilobytes * 1024 / MB
    print(f"{label:36}{size / MB:6.0f} MB, peak {peak:3.0f} MB, {user + system:5.1f} s of CPU")


def read_repeatedly(path: Path, times: int) -> Iterator[bytes]:
    for _ in range(times):
        with open(path, "rb") as file:
            yield from iter(lambda: file.read(MB), b"")


def generate_deadlocks(count: int, table_count: int) -> Iterator[bytes]:
    for n in range(count):
        timestamp = time.strftime("%F %T.000 UTC", time.gmtime(1_700_000_000 + n))
        yield DEADLOCK.format(time=timestamp, a=1000 + 2 * n, b=1001 + 2 * n, x=2 * n + 1, y=2 * n + 2,
                              table=f"t{n % table_count}").encode()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, default=300, help="of the stderr log")
    parser.add_argument("--directory", type=Path, help="keep the logs here, and use them again")
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--skip", action="append", default=[], choices=["compressed", "pgbadger", "memory"])
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        directory = options.directory or Path(temporary)
        directory.mkdir(exist_ok=True)
        log = directory / "pg.log"
        if not log.exists():
            record_logs(directory, options.megabytes * MB)
        expected = int((directory / "deadlocks").read_text())
        print(f"{expected} deadlocks by the server's own count")
        sample = directory / "small.log"
        sample_seconds = compare_with_grep(sample, write_sample(log, sample), options.rounds)
        pgtangle_seconds = compare_with_grep(log, expected, options.rounds)
        compare_with_grep(directory / "pg.csv", expected, options.rounds)
        compare_with_grep(directory / "pg.json", expected, options.rounds)
        exported_count = write_exports(log, directory)
        for name in "lines.json", "array.json":
            compare_with_grep(directory / name, exported_count, options.rounds)
        for compressor, compressed_name in [] if "compressed" in options.skip else COMPRESSED_FILES:
            if not (directory / compressed_name).exists():
                subprocess.run([compressor, "-qk", log], check=True)
            compare_with_grep(directory / compressed_name, expected, 3)
        if "pgbadger" not in options.skip:
            compare_with_pgbadger(sample, sample_seconds)
            compare_with_pgbadger(log, pgtangle_seconds)
        if "memory" not in options.skip:
            measure_memory("pg.log ten times", read_repeatedly(log, 10), 10 * expected)
            measure_memory("a million deadlocks of 20 groups", generate_deadlocks(10**6, 20), 10**6)
            measure_memory("a million deadlocks, all distinct", generate_deadlocks(10**6, 10**6), 10**6)


if __name__ == "__main__":
    main()
