import sys

try:
    from densedet.cli import app
except ImportError as error:  # on a cluster that was sent only the code; Python's own exit 1 would mean a regression
    print(f"densedet: {sys.executable} lacks a dependency ({error}). Install densedet there.", file=sys.stderr)
    sys.exit(2)

app(prog_name="densedet")
