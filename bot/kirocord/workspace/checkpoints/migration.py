"""Moves the checkpoints that schema 7 kept in a project's repository into the data folder.

Nothing says which folder each was of. So each conversation's become one pack, which all of the
project's stores can read, and which goes when that conversation's checkpoints do.
"""

import json
import os
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from kirocord.workspace.base import WorkspaceError
from kirocord.workspace.checkpoints.checkpoint import Checkpoint
from kirocord.workspace.checkpoints.store import BASE, LATEST, CheckpointStore
from kirocord.workspace.git import CHECKOUT_SECONDS, Git, lines
from kirocord.workspace.layout import digest
from kirocord.workspace.removal import remove_folder
from kirocord.workspace.sandbox import Rights

_REFS = "refs/kirocord/"


@dataclass(frozen=True)
class MigratedCheckpoints:
    """The packs of one project, in the folder that has all of its checkpoint stores."""

    folder: Path

    @property
    def objects(self) -> Path:
        return self.folder / "migrated"

    @property
    def are_due(self) -> bool:
        """Whether the repository may still have checkpoints."""
        return self._holders.exists()

    async def move_out_of(self, git: Git, stores: Sequence[CheckpointStore]) -> None:
        """Copy the checkpoints, pin what worktrees need, and delete the refs. Safe to repeat."""
        held = defaultdict(list)
        for ref in (await git.text("for-each-ref", "--format=%(refname)", _REFS)).split():
            holder_name, _, name = ref.removeprefix(_REFS).partition("/")
            held[holder_name].append(name)
        # Another project may be in the same repository.
        holders = [each for each in self._holders.iterdir() if each.name in held]
        (self.objects / "pack").mkdir(parents=True, exist_ok=True)
        for holder in holders:
            await self._pack(git, holder, held[holder.name])
        for store in stores:
            await _pin_what_it_had(store)
        refs = (f"{_REFS}{each.name}/{name}" for each in holders for name in held[each.name])
        await git.run("update-ref", "--stdin", given=lines(f"delete {ref}" for ref in refs))
        await remove_folder(self._holders)

    def release(self, conversation_key: str) -> None:
        """Drop a conversation's checkpoints."""
        holder = digest(f"{self.folder.name} {conversation_key}")
        for file in self.objects.glob(f"pack/{holder}-*"):
            file.unlink()

    def expire(self, oldest: float) -> None:
        """Drop the checkpoints of the conversations whose last one is from before this time."""
        # Git renews a pack's time whenever it would have written one of its objects.
        for index in self.objects.glob("pack/*.idx"):
            if index.stat().st_mtime < oldest:
                for file in self.objects.glob(f"pack/{index.stem}.*"):
                    file.unlink()

    @property
    def _holders(self) -> Path:
        return self.folder / "holders"

    async def _pack(self, git: Git, holder: Path, roots: Sequence[str]) -> None:
        committed = await git.resolve("HEAD^{tree}")
        revisions = [*roots, f"^{committed}"] if committed else roots
        listing = ("rev-list", "--objects", "--no-object-names", "--stdin")
        objects = await git.run(*listing, given=lines(revisions), seconds=CHECKOUT_SECONDS)
        target = self.objects / "pack" / holder.name
        # Git would write the pack in the repository first, and can't move it to another disk.
        source = await git.text("rev-parse", "--path-format=absolute", "--git-path", "objects")
        packing = git.allowed(Rights((self.objects,))).within(
            git.folder,
            GIT_OBJECT_DIRECTORY=self.objects,
            GIT_ALTERNATE_OBJECT_DIRECTORIES=json.dumps(source, ensure_ascii=False),
        )
        asked = ("pack-objects", "--quiet", "--window=0", str(target))
        name = await packing.run(*asked, given=objects, seconds=CHECKOUT_SECONDS)
        last_used = holder.stat().st_mtime
        os.utime(f"{target}-{name.decode().strip()}.idx", (last_used, last_used))


async def _pin_what_it_had(store: CheckpointStore) -> None:
    """Pin a worktree's last files and a fork's base, which outlast the packs."""
    pins = {}
    with suppress(OSError, ValueError, KeyError, WorkspaceError):
        memo = json.loads((store.home / "memo").read_text())
        head = (store.home / "HEAD").read_text().strip()
        pins[LATEST] = Checkpoint.parse(f"{memo['files']}-{memo['ignored']}-{head}")
    with suppress(OSError, WorkspaceError):
        pins[BASE] = Checkpoint.parse((store.home / "base").read_text())
        pins.setdefault(LATEST, pins[BASE])
    for name, checkpoint in pins.items():
        if not store.pinned(name):
            store.create(checkpoint.object_format)
            # The project's `git gc` may have pruned one that no conversation held any more.
            with suppress(WorkspaceError):
                await store.secure(checkpoint, checkpoint.head)
                store.pin(name, checkpoint)
