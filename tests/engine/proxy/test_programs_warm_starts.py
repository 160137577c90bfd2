"""Warm starts: a program that is slow to start runs as a copy of a snapshot of its already started process."""
import pytest

from support.check import get_kinds
from support.programs import ACCOUNTS, build_actor_flags, get_finding_kinds

# Each program logs its start, uses more CPU time than the threshold for a snapshot, and then loses an update.
# A random number in its query result disables the playback of recorded traffic, so every run needs a process.
READ = "SELECT balance || ' %s' AS text FROM accounts WHERE id = 1"
PYTHON = f"""
    from wire import *; import queue, threading, time
    with open('starts', 'a') as starts:
        starts.write('x')
    print('loaded', flush=True)
    tasks = queue.Queue()
    threading.Thread(target=lambda: tasks.get().put(int(os.urandom(3).hex(), 16)), daemon=True).start()
    while time.process_time() < 0.11:
        pass
    %s
    c = Client()
    tasks.put(results := queue.Queue())
    balance = int(c.fetch_value("{READ.replace('%', '%%')}" %% results.get()).split()[0])
    c.fetch_value(f'UPDATE accounts SET balance = {{balance + 1}} WHERE id = 1')
    with open('ends', 'a') as ends:
        ends.write('x')
"""
NODE = f"""
    const fs = require('node:fs');
    fs.appendFileSync('starts', 'x');
    while (process.cpuUsage().user < 110000);
    const client = new (require('pg').Client)();
    client.connect().then(async () => {{
      const token = parseInt(fs.readFileSync('/proc/sys/kernel/random/uuid', 'utf8').slice(0, 6), 16);
      const {{ rows }} = await client.query(`{READ % '${token}'}`);
      await client.query('UPDATE accounts SET balance = $1 WHERE id = 1', [parseInt(rows[0].text) + 1]);
      await client.end();
      await fs.promises.appendFile('ends', 'x');
    }});
"""


def check_program(workspace, command, *flags):
    """Returns the report, and how many more processes have ended than were started."""
    report = workspace.run_json(*build_actor_flags(command, command), "--no-pauses", *flags,
                                "--invariant", "SELECT balance = 102 FROM accounts WHERE id = 1")
    starts, ends = ((workspace.directory / name).stat().st_size for name in ("starts", "ends"))
    assert "recorded" not in get_kinds(report, "scope")
    return report, ends - starts


@pytest.mark.parametrize("language, text", [("python", PYTHON % ""), ("node", NODE)], ids=["python", "node"])
def test_a_copy_has_working_threads_and_finds_the_race(workspace, language, text):
    report, copy_count = check_program(workspace, getattr(workspace, f"write_{language}")(text))
    assert get_finding_kinds(report) == ["invariant"] and report["findings"][0]["confirmed"]
    assert copy_count > 0


def test_a_time_that_was_read_before_the_snapshot_is_no_anomaly(workspace):
    workspace.write_schema(ACCOUNTS + "ALTER TABLE accounts ADD expiry_ms bigint;")
    program = (PYTHON % "expiry_ms = time.time_ns() // 1000000 + 3600000").replace(
        "{balance + 1}", "balance + 1, expiry_ms = {expiry_ms}")
    report, copy_count = check_program(workspace, workspace.write_python(program), "--exhaustive")
    assert get_finding_kinds(report) == [] and copy_count > 0


def test_a_process_with_a_file_open_for_writing_is_not_copied(workspace):
    program = workspace.write_python(PYTHON % "scratch = open(f'scratch{os.getpid()}', 'w')")
    assert check_program(workspace, program, "--max-runs=5", "--exhaustive")[1] == 0


def test_a_failure_that_only_snapshot_copies_have_is_not_a_finding(workspace):
    compare_pids = "import atexit; pid = os.readlink('/proc/self'); " \
                   "atexit.register(lambda: os._exit(7 * (os.readlink('/proc/self') != pid)))"
    report, copy_count = check_program(workspace, workspace.write_python(PYTHON % compare_pids))
    assert get_finding_kinds(report) == ["invariant"] and copy_count > 0


@pytest.mark.parametrize("rejection", ["os._exit(0)", "import atexit; atexit.register(os._exit, 7)"],
                         ids=["at_start", "at_exit"])
def test_a_program_that_rejects_a_preloaded_library_runs_without_it(workspace, rejection):
    program = workspace.write_python(PYTHON % f"if 'LD_PRELOAD' in os.environ: {rejection}")
    report, copy_count = check_program(workspace, program)
    assert get_finding_kinds(report) == ["invariant"] and copy_count <= 0
