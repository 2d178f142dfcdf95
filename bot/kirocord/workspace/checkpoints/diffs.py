"""What differs between two git trees: to show to people, and to act on."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from kirocord.workspace.base import Change, Changes, printable_name
from kirocord.workspace.checkpoints.store import MissingCheckpointError
from kirocord.workspace.git import Git, GitError

_MAX_FILES = 1000
_MAX_PATCH_BYTES = 8 << 20
_CUT = "\n[The diff is cut here: it is over 8 MiB.]\n"
_EFFECTS = {"A": "added", "D": "deleted", "R": "renamed"}


class Step(NamedTuple):
    """One file's way from one tree to another. Each side is a mode and a blob, or empty."""

    path: str
    old: str
    new: str

    def reversed(self) -> "Step":
        """The step that takes this one back."""
        return Step(self.path, self.new, self.old)

    def as_change(self, prefix: str) -> Change:
        """What it does to its file, with no lines counted."""
        effect = "edited"
        if not self.old:
            effect = "added"
        elif not self.new:
            effect = "deleted"
        return Change(printable_name(self.path.removeprefix(prefix)), 0, 0, effect)


def blob_of(entry: str) -> str:
    """The blob of one side of a step."""
    return entry.partition(" ")[2]


def uncounted(taken: Sequence[Step], prefix: str) -> Changes:
    """The files that these steps change."""
    files = tuple(each.as_change(prefix) for each in taken[:_MAX_FILES])
    return Changes(files, len(taken))


async def steps(git: Git, old: str, new: str) -> list[Step]:
    """One step for each file that differs."""
    if old == new:
        return []
    try:
        fields = await git.fields("diff-tree", "-r", "-z", old, new)
    except GitError as error:
        raise MissingCheckpointError from error
    found = []
    for about, path in zip(fields[::2], fields[1::2], strict=True):
        old_mode, new_mode, old_blob, new_blob, letter = about.removeprefix(":").split()
        was = "" if letter == "A" else f"{old_mode} {old_blob}"
        becomes = "" if letter == "D" else f"{new_mode} {new_blob}"
        found.append(Step(path, was, becomes))
    return found


async def changes(
    git: Git, old: str, new: str, prefix: str, too_large: Sequence[Step], *, with_patch: bool
) -> Changes:
    """The files and their lines, with paths that start below the prefix.

    The files that are too large to count are not in the trees, and are only named.
    """
    compare = ("diff-tree", "-r", "--find-renames", f"--relative={prefix}", old, new)
    files = _files(await git.fields(*compare, "-z", "--raw", "--numstat"))
    patch = ""
    if with_patch and files:
        output = await git.run(*compare, "--patch", cut_at=_MAX_PATCH_BYTES + 1)
        if len(output) > _MAX_PATCH_BYTES:
            # At a line's end, so that no secret is left in half, where masking would miss it.
            output = output.rpartition(b"\n")[0] + _CUT.encode()
        patch = output.decode(errors="replace")
    if too_large:
        files += [replace(each.as_change(prefix), is_too_large=True) for each in too_large]
        files.sort(key=lambda each: each.path)
    added = sum(each.added for each in files)
    removed = sum(each.removed for each in files)
    return Changes(tuple(files[:_MAX_FILES]), len(files), added, removed, patch)


def _files(output: list[str]) -> list[Change]:
    """Read what `--raw` lists for all files, and then what `--numstat` does, in the same order."""
    items: list[str] = []
    files: list[Change] = []
    fields = iter(output)
    for field in fields:
        if field.startswith(":"):
            letter = field.split()[-1][0]
            items.append(letter)
            paths = 2 if letter == "R" else 1
            for _path in range(paths):
                next(fields)
            continue
        added, removed, path = field.split("\t", 2)
        old_path, path = ("", path) if path else (next(fields), next(fields))
        is_binary = added == "-"
        lines = (0, 0) if is_binary else (int(added), int(removed))
        effect = _EFFECTS.get(items[len(files)], "edited")
        names = printable_name(path), printable_name(old_path)
        files.append(Change(names[0], *lines, effect, names[1], is_binary))
    return files
