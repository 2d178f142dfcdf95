"""Parses the command line. A subcommand's module is imported only when it runs."""

import argparse
import asyncio
import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.metadata import version
from pathlib import Path

from kirocord.errors import SetupError

SUBCOMMANDS = {
    "run": "Run the bot on every configured chat transport",
    "console": "Talk to the agent in this terminal, with no Discord",
    "models": "Print the agent's models, and what each alias means",
    "init": "Write a commented kirocord.toml and aliases.toml",
    "doctor": "Check the set-up, and print a remedy for each failure",
    "host": "Serve the agent over WebSocket, for a bot that runs elsewhere",
}

_INTERRUPTED = 130


def parser() -> argparse.ArgumentParser:
    top = argparse.ArgumentParser(
        prog="kirocord", description="Kiro CLI, or any ACP coding agent, in your team's threads."
    )
    top.add_argument("--version", action="version", version=version("kirocord"))
    subcommands = top.add_subparsers(dest="subcommand", metavar="COMMAND", required=True)
    for name, summary in SUBCOMMANDS.items():
        each = subcommands.add_parser(name, help=summary, description=summary)
        each.add_argument("--config", type=Path, metavar="FILE", help="default: kirocord.toml")
        if name in ("run", "console", "models"):
            each.add_argument("--demo", action="store_true", help="use the built-in demo agent")
        if name == "models":
            each.add_argument("--agent", metavar="NAME", help="default: the one in [agent]")
            each.add_argument("--json", action="store_true", help="print JSON")
    return top


def main(argv: Sequence[str] | None = None) -> int:
    arguments = parser().parse_args(argv)
    subcommand = import_module(f"kirocord.cli.{arguments.subcommand}")
    try:
        status: int = asyncio.run(subcommand.main(arguments))
    except SetupError as error:
        sys.stderr.write(f"kirocord: {error}\n")
        return 1
    except KeyboardInterrupt:
        return _INTERRUPTED
    return status
