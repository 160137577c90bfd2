"""print_compiler.py BUILD: prints the absolute path of the C compiler of a configured Meson build directory."""
import json
import shutil
import sys
from pathlib import Path


def main(build_directory: str) -> None:
    targets = json.loads(Path(build_directory, "meson-info/intro-targets.json").read_text())
    # The command may start with a launcher such as ccache.
    compiler = next(sources["compiler"][-1] for target in targets for sources in target["target_sources"]
                    if sources.get("language") == "c")
    print(shutil.which(compiler) or sys.exit(f"{build_directory} uses the compiler {compiler}, which is not on PATH"))


if __name__ == "__main__":
    main(*sys.argv[1:])
