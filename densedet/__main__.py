"""The `densedet` command."""

import sys


def main() -> None:
    try:
        try:
            from densedet.cli import app
        except ImportError as error:  # on a cluster that was sent only the code; exit 1 would mean a regression
            print(f"densedet: {sys.executable} lacks a dependency ({error}). Install densedet there.", file=sys.stderr)
            sys.exit(2)
        app(prog_name="densedet")
    except KeyboardInterrupt:  # before a command has started, or after it has ended
        sys.exit(130)


if __name__ == "__main__":
    main()
