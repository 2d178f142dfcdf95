"""A worktree's submodules, and theirs."""

from pathlib import Path

from kirocord.markup import last_lines
from kirocord.workspace.base import WorkspaceError, printable_name
from kirocord.workspace.git import CHECKOUT_SECONDS, Git, GitError, split

# The commit that a submodule was checked out at. It may be on no branch of its origin.
_START = "refs/remotes/kirocord/start"


async def check_out(git: Git, project: Path) -> list[str]:
    """Check each out, from the project's copy if that has its commit. Return what went wrong."""
    warnings = []
    for name, path in (await _declared(git)).items():
        try:
            await _update(git, name, path, project / path)
        except WorkspaceError as error:
            cause = last_lines(str(error), 1, 200)
            warnings.append(f"The submodule {printable_name(path)} is missing: {cause}")
            continue
        inner = git.within(git.folder / path)
        # One that is set to `update = none` stays empty.
        if (inner.folder / ".git").exists():
            await inner.without_hooks().run("update-ref", _START, "HEAD")
            warnings += await check_out(inner, project / path)
    return warnings


async def paths(git: Git) -> list[str]:
    """The paths of those that are checked out."""
    if not (git.folder / ".gitmodules").exists():
        return []
    each = 'printf "%s\\0" "$displaypath"'
    return split(await git.run("submodule", "foreach", "--quiet", "--recursive", each))


async def _declared(git: Git) -> dict[str, str]:
    """The paths of those that the index has, by name."""
    if not (git.folder / ".gitmodules").exists():
        return {}
    asked = ("config", "-z", "--file=.gitmodules", "--get-regexp", r"^submodule\..*\.path$")
    staged = await git.fields("ls-files", "-z", "--stage")
    linked = {line.partition("\t")[2] for line in staged if line.startswith("160000 ")}
    found = {}
    for each in await git.fields(*asked, accept=(0, 1, 128)):
        key, _, path = each.partition("\n")
        if path in linked:
            found[key.removeprefix("submodule.").removesuffix(".path")] = path
    return found


async def _update(git: Git, name: str, path: str, copy: Path) -> None:
    git = git.configured({"protocol.file.allow": "always"}).without_hooks()
    which = ("--", f":(literal){path}")
    await git.run("submodule", "--quiet", "init", *which)
    update = ("submodule", "--quiet", "update", *which)
    if (copy / ".git").exists():
        origin = await git.text("config", "--get", f"submodule.{name}.url")
        try:
            from_the_copy = git.configured({f"submodule.{name}.url": str(copy)})
            await from_the_copy.run(*update, seconds=CHECKOUT_SECONDS)
        except GitError:
            pass
        else:
            return
        finally:
            inner = git.folder / path / ".git"
            if inner.exists():
                await git.within(inner.parent).run("config", "--", "remote.origin.url", origin)
    await git.run(*update, seconds=CHECKOUT_SECONDS)
