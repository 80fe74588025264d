"""The `leastwise` command. Each command imports its work only when it runs, so --help is quick."""

from leastwise.cli.commands import main

__all__ = ["main"]
