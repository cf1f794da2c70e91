"""The `rocal-torch` command. docs/command.md describes it."""

from .arguments import main

__all__ = ["main"]
