"""Minimal scenarios from tools/compare_searches.py, in each of which the reduced search once missed an outcome."""
import pytest

from support.check import SCENARIOS, run_search


@pytest.mark.parametrize("path", sorted((SCENARIOS / "comparisons").iterdir()), ids=lambda path: path.stem)
@pytest.mark.parametrize("reduced_flags, exhaustive_flags",
                         [([], ["--max-pauses=1"]), (["--no-pauses"], ["--no-pauses"])],
                         ids=["pauses", "no-pauses"])
def test_reduced_search_loses_no_outcome(path, reduced_flags, exhaustive_flags):
    reduced = run_search("--list-outcomes", *reduced_flags, path)
    exhaustive = run_search("--list-outcomes", "--exhaustive", *exhaustive_flags, path)
    assert reduced["complete"] and exhaustive["complete"]
    assert exhaustive["outcomes"]
    assert set(exhaustive["outcomes"]) <= set(reduced["outcomes"])
