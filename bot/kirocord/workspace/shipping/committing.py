"""Commits what is uncommitted in a worktree, with the repository's hooks."""

import os
from dataclasses import dataclass, field

from kirocord.workspace.base import WorkspaceError, some_of
from kirocord.workspace.git import CHECKOUT_SECONDS, OWN_IDENTITY, Git, GitError
from kirocord.workspace.shipping.guards import Guards, inner_work_error

# A hook that formats files often fails the first time, having mended them.
_TRIES = 2
_STATUS = ("--porcelain", "-z", "--no-renames", "--untracked-files=all", "--ignore-submodules=none")


@dataclass
class _Uncommitted:
    """The paths that differ from `HEAD`."""

    paths: list[str] = field(default_factory=list)
    new: list[str] = field(default_factory=list)
    # Submodules that have only been left behind. Adding one would take back the team's update.
    stale: list[str] = field(default_factory=list)


async def identity_in(git: Git) -> dict[str, str]:
    """The name and the address that commits are made under."""
    return OWN_IDENTITY | await git.settings(r"^user\.(name|email)$")


async def commit_all(git: Git, guards: Guards, message: str) -> None:
    """Commit all of a worktree's files, or raise `WorkspaceError`. `git` is at its top."""
    for tries_left in reversed(range(_TRIES + 1)):
        uncommitted = await _find_uncommitted(git, guards)
        if not (uncommitted.paths or is_merging(git)):
            return
        if not tries_left:
            raise WorkspaceError(f"a commit hook keeps changing {some_of(uncommitted.paths)}")
        await guards.check_files(uncommitted.paths, uncommitted.new)
        left_out = (f":(literal,exclude){each}" for each in uncommitted.stale)
        await git.run("add", "--all", "--", ".", *left_out, seconds=CHECKOUT_SECONDS)
        await _commit(git, message, may_try_again=tries_left > 1)


async def _commit(git: Git, message: str, *, may_try_again: bool) -> None:
    # The key that would sign it is out of the sandbox's reach.
    how = ("--quiet", "--no-gpg-sign", "--cleanup=whitespace", "--file=-")
    try:
        await git.run("commit", *how, given=message.encode(), seconds=CHECKOUT_SECONDS)
    except GitError as error:
        is_wanted = is_merging(git) or await git.run("diff", "--cached", "--name-only")
        was_mended = may_try_again and await git.run("diff", "--name-only", "--ignore-submodules")
        if is_wanted and not was_mended:
            raise WorkspaceError(
                "the commit or one of its hooks failed", error.complaint
            ) from error


async def _find_uncommitted(git: Git, guards: Guards) -> _Uncommitted:
    found = _Uncommitted()
    for line in await git.fields("status", *_STATUS):
        state = line[:2]
        path = line[3:].removesuffix("/")
        is_a_repository = os.path.lexists(git.folder / path / ".git")
        if is_a_repository and not await _has_moved_on(git, guards, state, path):
            found.stale.append(path)
            continue
        found.paths.append(path)
        if state == "??" or ("A" in state and "D" not in state):
            found.new.append(path)
    return found


async def _has_moved_on(git: Git, guards: Guards, state: str, path: str) -> bool:
    """Whether a submodule is at a newer commit. Raise if it has work that its remote lacks."""
    inner = git.within(git.folder / path)
    if state == "??" or await inner.run("status", "--porcelain"):
        raise inner_work_error(path)
    head = await inner.resolve("HEAD")
    await guards.check_inner_commit(path, head)
    staged = await git.resolve(f":0:{path}")
    is_known = await inner.resolve(f"{staged}^{{commit}}")
    return bool(is_known) and await inner.contains(head, staged)


def is_merging(git: Git) -> bool:
    """Whether a merge is under way. `git` is at a worktree's top."""
    return os.path.lexists(git.folder / ".git/MERGE_HEAD")
