"""The settings of each job: one definition gives its command-line options and its keys in a workflow file.

`--help` imports this package, so it imports nothing heavier than pydantic.
"""
