"""--export spec for every finding of the examples and of the scenarios in ../shared."""
import pytest

from support.export import assert_reproduces, run_export, get_findings
from support.reports import BUGS, EXAMPLES
from support import SHARED, needs_shared


def list_shared_scenarios(pattern):
    """Without a match, returns the pattern itself, as a test that is skipped without ../shared and fails with it."""
    return sorted(SHARED.glob(pattern)) or [pytest.param(SHARED / pattern, marks=needs_shared)]


CORPUS = [*BUGS, *sorted(EXAMPLES.glob("anomalies/*.sql")), *list_shared_scenarios("cases/*.bug.spec"),
          *list_shared_scenarios("traps/*.sql"), *list_shared_scenarios("inside/*.bug.*")]


@pytest.mark.parametrize("path", CORPUS, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_every_finding_is_reproduced_unless_it_pauses(run_isolationtester, path):
    findings = get_findings(path)
    assert findings or ".bug" not in path.name
    for finding in findings:
        if "@" in finding["schedule"]:
            assert "pauses inside" in run_export(path, "--schedule", finding["schedule"], command="replay",
                                                 status=2).stderr
        else:
            spec = run_export(path, "--schedule", finding["schedule"], command="replay").stdout
            assert_reproduces(run_isolationtester(spec), finding)
