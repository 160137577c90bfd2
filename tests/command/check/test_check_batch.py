"""Several scenarios at once: exit statuses, --jobs and --shard."""
import pytest

from support.reports import BUGS, DEADLOCK, write_file
from support import parse_json_lines, run_pgtangle

# It passes, and its two actors' updates have 70 orders.
MANY_INTERLEAVINGS = "CREATE TABLE t AS SELECT 0 AS n;\n-- @actor a\n-- @actor b\n" + "UPDATE t SET n = n + 1;\n" * 4


@pytest.mark.parametrize("names, status, totals", [
    ("pass pass", 0, "2 passed, 0 failed"),
    ("incomplete pass", 3, "1 passed, 0 failed, 1 incomplete"),
    ("fail incomplete", 1, "0 passed, 1 failed, 1 incomplete"),
    ("error fail incomplete pass", 2, "1 passed, 1 failed, 1 incomplete, 1 not checked"),
])
def test_exit_status_is_the_most_severe_result(tmp_path, names, status, totals):
    paths = {"pass": write_file(tmp_path, "-- @actor a\n-- @actor b\nSELECT 1;"), "fail": DEADLOCK,
             "incomplete": write_file(tmp_path, MANY_INTERLEAVINGS, "many_orders.sql"), "error": "missing.sql"}
    result = run_pgtangle("check", "--max-runs", 8, *map(paths.get, names.split()), status=status)
    assert result.stdout.endswith(f"\n{totals}\n")


def test_jobs_and_shards_do_not_change_findings():
    paths = BUGS[::3]

    def list_findings(*flags):
        output = run_pgtangle("check", "--format=json", "--no-fixes", *flags, *paths).stdout
        return [(report["scenario"], report["verdict"], [finding["title"] for finding in report["findings"]])
                for report in parse_json_lines(output)]

    sequential = list_findings("--jobs", 1)
    assert [report[0] for report in sequential] == list(map(str, paths)) and list_findings("-j6") == sequential
    for index in range(3):
        assert list_findings("--shard", f"{index + 1}/3") == sequential[index::3]
