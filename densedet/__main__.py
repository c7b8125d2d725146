from densedet.cli import app

app(prog_name="densedet")
