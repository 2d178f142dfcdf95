"""Parses the command line. A subcommand's module is imported only when it runs."""

import argparse
import asyncio
import logging
import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.metadata import version
from pathlib import Path

from kirocord.cli import logs
from kirocord.config.schema import PRESET_NAMES
from kirocord.config.values import expanded
from kirocord.errors import SetupError, explain
from kirocord.masking import Secrets

_log = logging.getLogger(__name__)

SUBCOMMANDS = {
    "run": "Run the bot on every configured chat transport",
    "console": "Talk to the agent in this terminal, with no Discord",
    "models": "Print the agent's models, and what each alias means",
    "init": "Write kirocord.toml and aliases.toml; on a terminal, ask what goes in them",
    "doctor": "Check the set-up, and print a remedy for each failure",
    "host": "Serve the agent over WebSocket, for a bot that runs elsewhere",
    "backup": "Copy the store to a file, even while the bot runs",
    "restore": "Put a backup in the store's place",
}

_INTERRUPTED = 130


def parser() -> argparse.ArgumentParser:
    """Build the parser of every subcommand."""
    top = argparse.ArgumentParser(
        prog="kirocord", description="Kiro CLI, or any ACP coding agent, in your team's threads."
    )
    top.add_argument("--version", action="version", version=version("kirocord"))
    # Only a service needs more of a log: the others report every failure in their own output.
    top.set_defaults(log_level="error", log_format="text")
    subcommands = top.add_subparsers(dest="subcommand", metavar="COMMAND", required=True)
    for name, summary in SUBCOMMANDS.items():
        _add_options(name, subcommands.add_parser(name, help=summary, description=summary))
    return top


def _add_options(name: str, subcommand: argparse.ArgumentParser) -> None:
    add = subcommand.add_argument
    add("--config", type=Path, metavar="FILE", help="default: kirocord.toml")
    if name in ("run", "console", "models"):
        add("--demo", action="store_true", help="use the built-in demo agent")
    match name:
        case "run" | "host":
            add(
                "--log-level",
                type=str.lower,
                choices=logs.LEVELS,
                default="info",
                help="default: info",
            )
            add(
                "--log-format",
                type=str.lower,
                choices=logs.FORMATS,
                default="text",
                help="default: text",
            )
        case "init":
            add("--agent", type=str.lower, choices=PRESET_NAMES, help="its preset; asks nothing")
            add("--working-dir", metavar="DIR", help="the repository; asks nothing")
        case "doctor":
            add("--prompt", action="store_true", help="have each agent run `cat`, which is billed")
        case "backup":
            add(
                "file",
                type=expanded,
                metavar="FILE",
                nargs="?",
                help="default: in the state folder",
            )
        case "restore":
            add("file", type=expanded, metavar="FILE")
        case "models":
            add("--agent", metavar="NAME", help="default: the one in [agent]")
            add("--json", action="store_true", help="print JSON")


def main(argv: Sequence[str] | None = None) -> int:
    """Run a subcommand, and return its exit status."""
    arguments = parser().parse_args(argv)
    try:
        subcommand = import_module(f"kirocord.cli.{arguments.subcommand}")
        status: int = asyncio.run(subcommand.main(arguments))
    except SetupError as error:
        _complain(str(error), arguments.log_format)
        return error.exit_status
    except OSError as error:
        if not error.filename:
            raise
        _complain(explain(error), arguments.log_format)
        return 1
    except (KeyboardInterrupt, EOFError):
        return _INTERRUPTED
    return status


def _complain(text: str, log_format: str) -> None:
    if log_format == "json":
        # If the log has been started, it stays as it is.
        logs.start(Secrets(), "error", log_format)
        _log.error("%s", text)
    else:
        sys.stderr.write(f"kirocord: {text}\n")
