"""A directory of src/ includes only itself and the directories below it."""
import re

import pytest

from support import ROOT

SOURCE_ROOT = ROOT / "src"
# From the top down. An entry covers its subdirectories, unless they have entries of their own.
LAYERS = [
    "command",
    "command/scan", "command/fix",
    "command/check", "command/stress", "command/spec", "command/logs", "command/metrics", "command/doctor",
    "command/locks", "command/common",
    "render",
    "engine/fix",
    "engine/search", "engine/oracle", "engine/dpor", "engine/proxy", "engine/script", "engine/scheduler",
    "engine/sandbox", "engine/trace",
    "scenario",
    "waitgraph",
    "pg/server", "pg/connection", "pg/wire",
    "confinement",
    "sql",
    "base",
]
# These may include only themselves and the listed layers, so that their unit tests need no server.
RESTRICTED_LAYERS = {"engine/dpor": ["engine/trace", "base"]}
# Each command implements its entry point, which this header declares for main.c.
ENTRY_POINT_HEADER = "command/commands.h"
SOURCE_FILES = sorted(str(path.relative_to(SOURCE_ROOT)) for path in SOURCE_ROOT.rglob("*.[ch]"))


def find_layer(path):
    """Returns the most specific entry of LAYERS that contains `path`, or None."""
    return max((layer for layer in LAYERS if path.startswith(f"{layer}/")), key=len, default=None)


def list_includes(path):
    """Returns the headers of src/ that `path` includes, relative to src/."""
    source = SOURCE_ROOT / path
    names = re.findall(r'^\s*#\s*include\s+["<](.+?)[">]', source.read_text(), re.MULTILINE)
    candidates = [(directory / name).resolve() for name in names for directory in (source.parent, SOURCE_ROOT)]
    return [str(header.relative_to(SOURCE_ROOT)) for header in candidates
            if header.is_file() and header.is_relative_to(SOURCE_ROOT)]


def is_allowed(path, header):
    if header == ENTRY_POINT_HEADER:
        return path.startswith("command/")
    layer, header_layer = find_layer(path), find_layer(header)
    if layer in RESTRICTED_LAYERS:
        return header_layer in [layer, *RESTRICTED_LAYERS[layer]]
    return LAYERS.index(header_layer) >= LAYERS.index(layer)


def test_every_source_file_has_a_layer():
    assert SOURCE_FILES
    assert [path for path in SOURCE_FILES if not find_layer(path)] == []
    assert [path for path in SOURCE_FILES if find_layer(path) == "command"] == [ENTRY_POINT_HEADER, "command/main.c"]


def test_no_directory_includes_a_higher_one():
    includes = [(path, header) for path in SOURCE_FILES for header in list_includes(path)]
    assert includes
    violations = [f"{path} includes {header}" for path, header in includes if not is_allowed(path, header)]
    assert not violations, "\n".join(violations)


@pytest.mark.parametrize("path, header, expected", [
    ("render/html.c", "base/text.h", True),
    ("base/text.c", "render/html.h", False),
    ("command/check/report/check_text.c", "command/check/batch.h", True),
    ("command/common/command.c", "command/check/batch.h", False),
    ("engine/trace/trace.c", "engine/sandbox/sandbox.h", False),
    ("engine/dpor/explorer.c", "engine/trace/event.h", True),
    ("engine/dpor/explorer.c", "engine/scheduler/runner.h", False),
    ("render/html.c", ENTRY_POINT_HEADER, False),
])
def test_layer_rule(path, header, expected):
    assert is_allowed(path, header) == expected
