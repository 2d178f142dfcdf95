"""`kirocord init`."""

import sys
from argparse import Namespace
from pathlib import Path

from kirocord.config import aliases, loading
from kirocord.errors import SetupError


async def main(arguments: Namespace) -> int:
    config = (arguments.config or Path(loading.FILE_NAME)).expanduser()
    _copy(Path(loading.__file__).with_name(loading.FILE_NAME), config)
    _copy(aliases.shipped_file(), config.with_name(aliases.FILE_NAME))
    return 0


def _copy(template: Path, target: Path) -> None:
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with target.open("xb") as file:
            file.write(template.read_bytes())
    except FileExistsError:
        sys.stdout.write(f"{target} exists, and is left as it is.\n")
    except OSError as error:
        raise SetupError(f"{target} can't be written: {error.strerror}.") from error
    else:
        sys.stdout.write(f"Wrote {target}.\n")
