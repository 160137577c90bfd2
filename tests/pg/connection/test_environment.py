"""The PG* variables that pgtangle ignores for its own connections still reach the user's programs."""
import os

from support import BINDIR, run_pgtangle


def test_setup_command_inherits_session_variables(tmp_path):
    (tmp_path / "scenario.sql").write_text("-- @invariant time zone\nSELECT current_setting('timezone') = 'UTC';\n"
                                           "-- @actor a\nSELECT 1;\n-- @actor b\nSELECT 2;\n")
    run_pgtangle("check", "--pg-bindir", BINDIR, "--setup-command", 'echo "$PGTZ $PGDATESTYLE" >variables',
                 "scenario.sql", status=0, cwd=tmp_path,
                 env={**os.environ, "PGTZ": "Asia/Tokyo", "PGDATESTYLE": "German"})
    assert (tmp_path / "variables").read_text() == "Asia/Tokyo German\n"
