"""A worktree's submodules, and theirs."""

from kirocord.workspace.git import CHECKOUT_SECONDS, Git, split


async def fetch(git: Git) -> None:
    """Check each out at the commit that the worktree names."""
    if _has_any(git):
        update = ("submodule", "update", "--quiet", "--init", "--recursive")
        await git.run("-c", "protocol.file.allow=always", *update, seconds=CHECKOUT_SECONDS)


async def paths(git: Git) -> list[str]:
    """The paths of those that are checked out."""
    return split(await _in_each(git, 'printf "%s\\0" "$displaypath"'))


async def have_unpushed(git: Git) -> bool:
    """Whether one has commits of its own, which would go with the worktree."""
    return bool(await _in_each(git, "git rev-list -1 HEAD --branches --not --remotes"))


async def _in_each(git: Git, command: str) -> bytes:
    if not _has_any(git):
        return b""
    return await git.run("submodule", "foreach", "--quiet", "--recursive", command)


def _has_any(git: Git) -> bool:
    return (git.folder / ".gitmodules").exists()
