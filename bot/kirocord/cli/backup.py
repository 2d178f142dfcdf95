"""`kirocord backup`."""

import sys
from argparse import Namespace

from kirocord.cli import process
from kirocord.store.backup import back_up


async def main(arguments: Namespace) -> int:
    """Copy the store to a file."""
    config, _ = process.set_up(arguments, ["state"])
    copy = back_up(config.state_folder, arguments.file)
    sys.stdout.write(f"Copied the store in {config.state_folder} to {copy}.\n")
    return 0
