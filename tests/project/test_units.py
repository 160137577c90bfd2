"""Runs the C unit test programs."""
import subprocess

import pytest

from support import BUILD, ROOT

PROGRAMS = sorted(str(path.relative_to(ROOT).with_suffix("")) for path in (ROOT / "tests").rglob("test_*.c"))


@pytest.mark.parametrize("program", PROGRAMS)
def test_unit_program_passes(program):
    result = subprocess.run([BUILD / program], capture_output=True, text=True, errors="replace")
    assert result.returncode == 0, result.stdout + result.stderr
