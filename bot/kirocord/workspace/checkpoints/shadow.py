"""An index in the checkpoint store that follows a working folder's files byte for byte."""

import asyncio
import json
import os
import shutil
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from kirocord.workspace import files
from kirocord.workspace.base import WorkspaceError, printable_name
from kirocord.workspace.checkpoints import filters, moves
from kirocord.workspace.checkpoints.checkpoint import Checkpoint, CheckpointNotes, is_covered
from kirocord.workspace.checkpoints.filters import Committed, Sighting
from kirocord.workspace.checkpoints.seeding import seed_index, sizes_on_disk
from kirocord.workspace.checkpoints.store import CheckpointStore, index_entry
from kirocord.workspace.file_birth import birth_of
from kirocord.workspace.git import Git, joined
from kirocord.workspace.repository import Repository, stamp_of

_MAX_NEW_BYTES = 500 << 20
_BORROWED_SETTINGS = r"^core\.(excludesfile|ignorecase|precomposeunicode)$"
# The index as a scan found it, with the inodes that its files had then.
_EARLIER_INDEX = "earlier-index"
_PROBE = ".kirocord-probe"


@dataclass
class _Memo:
    """What the last scan found. There is none while the index is being changed."""

    files: str = ""
    notes: str = ""
    head: str = ""
    ignored: dict[str, str] = field(default_factory=dict)
    settings: dict[str, str] = field(default_factory=dict)
    rule_stamps: list[str] = field(default_factory=list)
    # Tracked though an ignore rule matches them, and deleted. No scan would see them come back.
    awaited: list[str] = field(default_factory=list)
    committed: dict[str, Committed] = field(default_factory=dict)
    sightings: dict[str, Sighting] = field(default_factory=dict)
    moved_in: dict[str, str] = field(default_factory=dict)
    moved_in_since: int = 0

    @classmethod
    def read(cls, file: Path) -> "_Memo":
        with suppress(FileNotFoundError, ValueError, TypeError):
            memo = cls(**json.loads(file.read_text()))
            memo.committed = {path: Committed(*each) for path, each in memo.committed.items()}
            memo.sightings = {path: Sighting(*each) for path, each in memo.sightings.items()}
            return memo
        return cls()


@dataclass
class _ScanResult:
    """How the files differ from the index."""

    written: list[str] = field(default_factory=list)
    gone: list[str] = field(default_factory=list)
    # Those that git did not look into, such as submodules.
    folders: list[str] = field(default_factory=list)
    ignored: dict[str, str] = field(default_factory=dict)

    @property
    def is_clean(self) -> bool:
        return not (self.written or self.gone or self.folders)


class Shadow:
    """Turns the files into a git tree. Its paths start at the repository's top.

    `excluded` paths are in no tree. Those of folders end in a slash.
    """

    def __init__(
        self, real: Git, repository: Repository, store: CheckpointStore, excluded: Collection[str]
    ) -> None:
        self._real = real
        self._repository = repository
        self._store = store
        self._excluded = excluded
        self._memo_file = store.home / "memo"
        self._memo = _Memo.read(self._memo_file)
        id_length = 40 if repository.object_format == "sha1" else 64
        self._no_id = "0" * id_length
        if not self._memo.files:
            self.reset()

    async def scan(self) -> Checkpoint:
        """Store the files as they are now."""
        memo = self._memo
        head = self._repository.head
        files.write_whole(self._store.home / "HEAD", f"{head or 'ref: refs/heads/unborn'}\n")
        are_rules_new = not memo.files or memo.rule_stamps != self._rule_stamps()
        if are_rules_new:
            memo.settings = await self._real.settings(_BORROWED_SETTINGS)
            memo.rule_stamps = self._rule_stamps()
        if memo.files:
            shutil.copyfile(self._store.home / "index", self._store.home / _EARLIER_INDEX)
        else:
            await seed_index(self._real, self._repository, self._store, self._excluded)
        known_inodes = [each.inode for each in memo.sightings.values()]
        have_filters_moved = await self._follow_filters()
        status = await self._status()
        are_rules_new = are_rules_new or have_filters_moved or self._touches_rules(status)
        if not status.is_clean or are_rules_new or status.ignored != memo.ignored:
            self._memo_file.unlink(missing_ok=True)
            if are_rules_new and await self._follow_rules():
                status = await self._status()
            await self._note_moves(status, known_inodes)
            await self._write(await self._take_in(status))
        return Checkpoint(memo.files, memo.notes, head)

    def reset(self) -> None:
        """Forget the index, so that the next scan starts from the real one."""
        self._memo = _Memo()
        self._store.forget_index()
        self._store.create(self._repository.object_format)
        exclude = self._store.home / "info/exclude"
        exclude.unlink(missing_ok=True)
        exclude.symlink_to(self._repository.common / "info/exclude")

    @property
    def _git(self) -> Git:
        return self._store.git_with("index", self._repository.top).configured(self._memo.settings)

    async def _write(self, ignored: dict[str, str]) -> None:
        memo = self._memo
        filtered = {
            path: (each.entry, each.size)
            for path, each in memo.sightings.items()
            if each.is_as_committed
        }
        notes = CheckpointNotes(ignored, filtered, memo.moved_in).serialize()
        memo.files, memo.notes = await asyncio.gather(
            self._git.text("write-tree"),
            self._git.text("hash-object", "-w", "--stdin", given=notes),
        )
        memo.ignored = ignored
        files.write_whole(self._memo_file, json.dumps(vars(memo)))

    def _rule_stamps(self) -> list[str]:
        """The stamps of the files that say, from outside the folder, what git ignores."""
        repository = self._repository
        variables = self._real.environment
        usual = f"{variables.get('XDG_CONFIG_HOME') or '~/.config'}/git/ignore"
        personal = self._memo.settings.get("core.excludesfile", usual)
        above = Path(repository.prefix).parents
        rules = (
            repository.own / "index",
            repository.common / "config",
            repository.common / "info/exclude",
            repository.top / personal.replace("~/", f"{variables.get('HOME')}/", 1),
            *(repository.top / each / ".gitignore" for each in above),
        )
        return [stamp_of(Path(os.path.realpath(each))) for each in rules]

    def _touches_rules(self, status: _ScanResult) -> bool:
        return (
            bool(status.gone)
            or any(path.endswith(".gitignore") for path in status.written)
            or status.ignored.keys() != self._memo.ignored.keys()
            or any(os.path.lexists(self._repository.top / path) for path in self._memo.awaited)
        )

    async def _follow_filters(self) -> bool:
        """Hold each filtered file as it is committed, while it is so. True if the memo changed."""
        memo = self._memo
        has_head_moved = memo.head != self._repository.head
        if has_head_moved:
            found = await filters.find_committed(self._real, self._repository)
            memo.committed = {path: found[path] for path in self._included(found)}
            memo.head = self._repository.head
        earlier = memo.sightings
        memo.sightings = await filters.look_again(
            self._real, self._repository, memo.committed, earlier
        )
        if memo.sightings == earlier:
            return has_head_moved
        self._memo_file.unlink(missing_ok=True)
        were = {path for path, each in earlier.items() if each.is_as_committed}
        are = {path: each.entry for path, each in memo.sightings.items() if each.is_as_committed}
        await self._edit(were - are.keys(), are)
        if are:
            trusting = ("update-index", "-z", "--assume-unchanged", "--stdin")
            await self._git.run(*trusting, given=joined(are))
        return True

    async def _status(self) -> _ScanResult:
        asked = ("--porcelain", "-z", "--no-renames", "--untracked-files=all", "--ignored=matching")
        # To see whether a submodule is dirty, git would run there with the agent's settings.
        asking = ("status", *asked, "--ignore-submodules=dirty", "--")
        left_out = (f":(top,literal,exclude){each}" for each in self._excluded if each[-1] != "/")
        lines = await self._git.fields(
            *asking, f":(top,literal){self._repository.prefix}", *left_out
        )
        return await asyncio.to_thread(self._sorted_out, lines)

    def _sorted_out(self, lines: Iterable[str]) -> _ScanResult:
        status = _ScanResult()
        for line in lines:
            state = line[1]
            path = line[3:]
            if state == " " or is_covered(path, self._excluded):
                continue
            file = self._repository.top / path
            if state == "!":
                status.ignored[path] = str(birth_of(file))
            elif os.path.isdir(file) and not file.is_symlink():  # noqa: PTH112
                status.gone.append(path.removesuffix("/"))
                status.folders.append(path.removesuffix("/"))
            elif state == "D":
                status.gone.append(path)
            else:
                status.written.append(path)
        return status

    async def _follow_rules(self) -> bool:
        """Of the files that ignore rules match, hold just the tracked ones. True if any changed."""
        asked = ("ls-files", "-z", "--full-name", "--cached", "--ignored", "--exclude-standard")
        answers = await asyncio.gather(self._git.fields(*asked), self._real.fields(*asked))
        held, tracked = map(self._included, answers)
        present = {path for path in tracked if os.path.lexists(self._repository.top / path)}
        self._memo.awaited = sorted(tracked - present)
        await self._edit(held - tracked, self._unread(present - held))
        return held != present

    async def _note_moves(self, status: _ScanResult, known_inodes: Collection[int]) -> None:
        memo = self._memo
        since = moves.clock_start(self._store)
        if since != memo.moved_in_since:
            memo.moved_in = {}
            memo.moved_in_since = since
        # Without an earlier scan, the index doesn't know the files that a checkpoint has.
        if memo.files:
            memo.moved_in |= await moves.find_moved_in(
                self._store.git_with(_EARLIER_INDEX, self._repository.top),
                self._repository,
                status.written,
                since,
                known_inodes,
                memo.moved_in,
            )

    async def _take_in(self, status: _ScanResult) -> dict[str, str]:
        """Bring the index to the files, those of inner repositories too. Return the ignored."""
        ignored: dict[str, str] = {}
        entered: set[str] = set()
        while True:
            ignored |= status.ignored
            # Git looks into another repository's folder only once the index has a file in it.
            unseen = set(status.folders) - entered
            await self._edit(status.gone, self._unread(f"{each}/{_PROBE}" for each in unseen))
            await self._store_files(status.written)
            if not unseen:
                return ignored
            entered |= unseen
            status = await self._status()

    async def _store_files(self, paths: Collection[str]) -> None:
        if not paths:
            return
        sizes = await asyncio.to_thread(sizes_on_disk, self._repository.top, paths)
        if sum(sizes.values()) > _MAX_NEW_BYTES:
            largest = max(sizes, key=sizes.__getitem__).removeprefix(self._repository.prefix)
            raise WorkspaceError(
                "over 500 MiB of files are new or changed, the largest being "
                f"{printable_name(largest)}. Have git ignore what needs no checkpoint"
            )
        update = ("update-index", "-z", "--add", "--remove", "--replace", "--stdin")
        await self._git.run(*update, given=joined(paths))

    async def _edit(self, dropped: Iterable[str], added: Mapping[str, str]) -> None:
        """Drop entries from the index, and add others."""
        edits = [index_entry(path, f"0 {self._no_id}") for path in dropped]
        edits += [index_entry(path, entry) for path, entry in added.items()]
        if edits:
            editing = ("update-index", "-z", "--replace", "--index-info")
            await self._git.run(*editing, given=joined(edits))

    def _unread(self, paths: Iterable[str]) -> dict[str, str]:
        """Entries that match no file, so that the next status looks at theirs."""
        return dict.fromkeys(paths, f"100644 {self._no_id.replace('0', '1')}")

    def _included(self, paths: Iterable[str]) -> set[str]:
        return {path for path in paths if not is_covered(path, self._excluded)}
