"""Suggests the paths that `file` would serve."""

import asyncio
import os
from collections import deque
from collections.abc import Collection
from contextlib import suppress
from functools import partial
from itertools import islice
from pathlib import Path

from kirocord.workspace import files
from kirocord.workspace.base import ForbiddenError
from kirocord.workspace.git import Git, GitError

_SUGGESTIONS = 25
_WALKED_FILES = 20_000
_WALKED_REPOSITORIES = 10


async def complete(git: Git, typed: str, conversation_key: str, *, for_an_owner: bool) -> list[str]:
    """The paths that hold what was typed, in any case, best match first."""
    root = git.folder.resolve()
    typed = typed.strip().removeprefix("./")
    known: set[str] = set()
    repositories = [""] if git.is_in_a_repository() else []
    if for_an_owner or not repositories:
        walked, inner = await git.do(partial(_walk, root, typed, with_ignored=for_an_owner))
        known.update(walked)
        repositories += inner[:_WALKED_REPOSITORIES]
    for prefix in repositories:
        with suppress(GitError):
            known.update(prefix + path for path in await _listed(git.within(root / prefix)))
    attached = (path for path in known if files.ATTACHMENTS.name in path)
    known -= {
        path for path in attached if files.is_anothers_attachment(path.split("/"), conversation_key)
    }
    if not for_an_owner:
        known -= await files.uncommitted_secrets(git, known)
    return await git.do(partial(_best, root, known, typed.casefold()))


async def _listed(git: Git) -> list[str]:
    tracked, untracked = await asyncio.gather(
        git.fields("ls-files", "-z", "--recurse-submodules"),
        git.fields("ls-files", "-z", "--others", "--exclude-standard"),
    )
    return tracked + untracked


def _walk(root: Path, typed: str, *, with_ignored: bool) -> tuple[list[str], list[str]]:
    """The nearest files, and the repositories in which only git can tell what is ignored."""
    paths: list[str] = []
    repositories: list[str] = []
    waiting = deque([""])
    # A folder that is typed out comes first, since the walk may end before it gets there.
    if with_ignored and "/" in typed:
        with suppress(ForbiddenError):
            parts = files.locate(root, typed.rpartition("/")[0])
            waiting.appendleft("".join(f"{part}/" for part in parts))
    while waiting and len(paths) + len(waiting) < _WALKED_FILES:
        prefix = waiting.popleft()
        if not with_ignored and os.path.lexists(root / prefix / ".git"):
            repositories.append(prefix)
            continue
        with suppress(OSError), os.scandir(root / prefix) as entries:
            for entry in islice(entries, _WALKED_FILES):
                if not entry.is_dir(follow_symlinks=False):
                    paths.append(prefix + entry.name)
                elif entry.name != ".git":
                    waiting.append(f"{prefix}{entry.name}/")
    return paths, repositories


def _best(root: Path, known: Collection[str], typed: str) -> list[str]:
    def rank(path: str) -> tuple[bool, bool, int, str]:
        folded = path.casefold()
        name = folded.rpartition("/")[2]
        begins = folded.startswith(typed) or name.startswith(typed)
        return not begins, typed not in name, path.count("/"), folded

    def is_served(path: str) -> bool:
        try:
            parts = files.locate(root, path)
            file = root.joinpath(*parts)
            is_small = file.stat().st_size <= files.MAX_FILE_BYTES
        except (ForbiddenError, OSError):
            return False
        # A symlink may lead to a file that git ignores.
        return "/".join(parts) in known and is_small and file.is_file()

    fitting = [path for path in known if typed in path.casefold() and path.isprintable()]
    return list(islice(filter(is_served, sorted(fitting, key=rank)), _SUGGESTIONS))
