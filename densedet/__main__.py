"""The `densedet` command."""

import gc
import os
import sys


class _WithoutPandas:
    """Where pandas is installed, pyarrow imports it to make its first array. That takes as long as five photos do."""

    def find_spec(self, name: str, *_: object) -> None:
        if name == "pandas" and "pyarrow" in sys.modules and not sys.modules.keys() & {"ray", "torch"}:
            raise ModuleNotFoundError(name)


def main() -> None:
    _tune_process()
    try:
        try:
            from densedet.cli import app
        except ImportError as error:  # on a cluster that was sent only the code; exit 1 would mean a regression
            print(f"densedet: {sys.executable} lacks a dependency ({error}). Install densedet there.", file=sys.stderr)
            sys.exit(2)
        app(prog_name="densedet")
    except KeyboardInterrupt:  # before a command has started, or after it has ended
        sys.exit(130)
    finally:
        gc.freeze()  # or the interpreter's exit would search everything for cycles


def _tune_process() -> None:
    """Savings at start-up that only a program may make, not a library."""
    gc.set_threshold(100_000)  # imports make many objects and no garbage
    sys.meta_path.insert(0, _WithoutPandas())
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")


if __name__ == "__main__":
    main()
