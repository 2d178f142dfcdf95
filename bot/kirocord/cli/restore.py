"""`kirocord restore`."""

import sys
from argparse import Namespace

from kirocord.cli import process
from kirocord.store.backup import restore


async def main(arguments: Namespace) -> int:
    """Put a backup in the store's place."""
    config, _ = process.set_up(arguments, ["state"])
    replaced = restore(arguments.file, config.state_folder)
    sys.stdout.write(
        f"Restored {arguments.file} in {config.state_folder}. "
        "No message from before the next start will run.\n"
    )
    if replaced:
        sys.stdout.write(f"The store that it replaced is now {replaced}.\n")
    return 0
