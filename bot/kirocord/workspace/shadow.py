"""A second git folder for a working folder, whose index follows the files byte for byte.

It stores objects in the real repository, and shares nothing else with it: no index, no refs, and
no attributes or settings that would convert a file or run a program.
"""

import asyncio
import json
import os
import shutil
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path

from kirocord.workspace import files
from kirocord.workspace.base import WorkspaceError, printable_name
from kirocord.workspace.git import Git, GitError, joined
from kirocord.workspace.repository import Repository, identity

_MAX_NEW_BYTES = 500 << 20
_ATTRIBUTES = "* -text -filter -ident -working-tree-encoding !diff !merge\n"
_CONFIG = """\
[core]
repositoryFormatVersion = 1
protectNTFS = false
quotePath = false
[extensions]
objectFormat = {object_format}
[merge]
directoryRenames = false
"""
_BORROWED_SETTINGS = r"^core\.(excludesfile|ignorecase|precomposeunicode|sharedrepository)$"
_CONVERSIONS = ("filter", "ident", "working-tree-encoding")
_PROBE = ".kirocord-probe"


@dataclass
class _Memo:
    """What the last scan found. There is none while the index is being changed."""

    files: str = ""
    ignored: str = ""
    ignored_times: dict[str, str] = field(default_factory=dict)
    settings: dict[str, str] = field(default_factory=dict)
    rule_times: list[str] = field(default_factory=list)
    # Tracked though an ignore rule matches them, and deleted. No scan would see them come back.
    awaited: list[str] = field(default_factory=list)


@dataclass
class _Status:
    """How the files differ from the index."""

    written: list[str] = field(default_factory=list)
    gone: list[str] = field(default_factory=list)
    # Those that git did not look into, such as submodules.
    folders: list[str] = field(default_factory=list)
    # Each with its `identity`. A folder's path ends in a slash.
    ignored: dict[str, str] = field(default_factory=dict)

    @property
    def is_clean(self) -> bool:
        return not (self.written or self.gone or self.folders)


def index_entry(path: str, mode: str, blob: str) -> str:
    """A line for `git update-index --index-info`."""
    return f"{mode} {blob}\t{path}"


class Shadow:
    """Turns the files into a git tree. Its paths start at the repository's top."""

    def __init__(self, real: Git, repository: Repository, home: Path) -> None:
        self.real, self.repository, self.home = real, repository, home
        self._memo = _Memo()
        self._no_id = "0" * (40 if repository.object_format == "sha1" else 64)
        with suppress(FileNotFoundError, ValueError, TypeError):
            self._memo = _Memo(**json.loads((home / "memo").read_text()))
        if not self._memo.files:
            self._furnish()
        head = repository.head or "ref: refs/heads/unborn"
        (home / "HEAD").write_text(f"{head}\n")
        for stale in home.glob("*index.lock"):
            stale.unlink()

    @property
    def git(self) -> Git:
        """Git on the shadow's own index."""
        return self.git_with("index", self.repository.top)

    def git_with(self, index: str, folder: Path) -> Git:
        """Git on the named index, for the files in a folder."""
        variables = {"GIT_CONFIG_COUNT": str(len(self._memo.settings))}
        for number, (key, value) in enumerate(self._memo.settings.items()):
            variables |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
        return self.real.writing(self.home).within(
            folder,
            GIT_DIR=self.home,
            GIT_WORK_TREE=folder,
            GIT_INDEX_FILE=self.home / index,
            GIT_OBJECT_DIRECTORY=self.repository.common / "objects",
            GIT_CONFIG_GLOBAL=os.devnull,
            GIT_CONFIG_NOSYSTEM="1",
            GIT_LITERAL_PATHSPECS="1",
            GIT_OPTIONAL_LOCKS="1",
            **variables,
        )

    async def scan(self) -> tuple[str, str]:
        """Store the files. Return their tree, and a blob that says which ones git ignores."""
        memo = self._memo
        are_rules_new = not memo.files or memo.rule_times != self._rule_times()
        if are_rules_new:
            await self._borrow_settings()
        if not (self.home / "index").exists():
            await self._seed()
        status = await self._status()
        are_rules_new = are_rules_new or self._touches_rules(status)
        if status.is_clean and not are_rules_new and status.ignored == memo.ignored_times:
            return memo.files, memo.ignored
        (self.home / "memo").unlink(missing_ok=True)
        if are_rules_new and await self._follow_rules():
            status = await self._status()
        ignored = await self._take_in(status)
        memo.files = await self.git.text("write-tree")
        if not memo.ignored or ignored != memo.ignored_times:
            listing = json.dumps(ignored, sort_keys=True).encode()
            memo.ignored = await self.git.text("hash-object", "-w", "--stdin", given=listing)
            memo.ignored_times = ignored
        files.write_whole(self.home / "memo", json.dumps(asdict(memo)))
        return memo.files, memo.ignored

    def reset(self) -> None:
        """Forget the index, so that the next scan starts from the real one."""
        self._memo = _Memo()
        for name in ("memo", "index"):
            (self.home / name).unlink(missing_ok=True)
        self._furnish()

    async def without(self, tree: str, paths: Collection[str]) -> str:
        """The same tree, less these files."""
        if not paths:
            return tree
        git = self.git_with("scratch-index", self.repository.top)
        await git.run("read-tree", tree)
        await self._edit(git, paths)
        return await git.text("write-tree")

    def _furnish(self) -> None:
        for folder in ("refs", "info"):
            (self.home / folder).mkdir(exist_ok=True)
        config = _CONFIG.format(object_format=self.repository.object_format)
        (self.home / "config").write_text(config)
        (self.home / "info/attributes").write_text(_ATTRIBUTES)
        (self.home / "info/exclude").unlink(missing_ok=True)
        (self.home / "info/exclude").symlink_to(self.repository.common / "info/exclude")

    async def _borrow_settings(self) -> None:
        asked = ("config", "-z", "--get-regexp", _BORROWED_SETTINGS)
        found = (each.partition("\n") for each in await self.real.fields(*asked, accept=(0, 1)))
        self._memo.settings = {key: value if has_one else "true" for key, has_one, value in found}
        self._memo.rule_times = self._rule_times()

    def _rule_times(self) -> list[str]:
        """When the files last changed that say, from outside the folder, what git ignores."""
        repository, variables = self.repository, self.real.environment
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
        return [identity(each) for each in rules]

    def _touches_rules(self, status: _Status) -> bool:
        return (
            bool(status.gone)
            or any(path.endswith(".gitignore") for path in status.written)
            or status.ignored.keys() != self._memo.ignored_times.keys()
            or any(os.path.lexists(self.repository.top / path) for path in self._memo.awaited)
        )

    async def _seed(self) -> None:
        """Start from the real index, which saves reading every file."""
        # It may be missing, or split in two. Then every file is read.
        with suppress(OSError, GitError):
            await self.git.do(self._copy_real_index)
            git = self.git_with("scratch-index", self.repository.top)
            await self._edit(git, await self._distrusted(git))
            (self.home / "scratch-index").replace(self.home / "index")

    def _copy_real_index(self) -> None:
        copy = self.home / "scratch-index"
        with (
            files.open_folder(self.repository.own, ()) as folder,
            files.open_file(folder, "index") as index,
        ):
            with copy.open("wb") as target:
                shutil.copyfileobj(index, target)
            # Git tells from this time which entries were too young to be sure of.
            written = os.fstat(index.fileno()).st_mtime_ns
            os.utime(copy, ns=(written, written))

    async def _distrusted(self, git: Git) -> list[str]:
        """The entries of the real index that may not be their file's very bytes."""
        blobs, distrusted = {}, []
        for line in await git.fields("ls-files", "-z", "--stage", "-v"):
            about, _, path = line.partition("\t")
            tag, mode, blob, _stage = about.split()
            if tag == "H" and mode != "160000" and path.startswith(self.repository.prefix):
                blobs[path] = blob
            else:
                distrusted.append(path)
        at_top = self.real.within(self.repository.top)
        asked = "".join(f"{blob}\n" for blob in blobs.values()).encode()
        attributes, sizes = await asyncio.gather(
            at_top.fields("check-attr", "-z", "--stdin", "--all", given=joined(blobs)),
            git.text("cat-file", "--buffer", "--batch-check=%(objectsize)", given=asked),
        )
        for path, name in zip(attributes[::3], attributes[1::3], strict=True):
            if name in _CONVERSIONS:
                distrusted.append(path)
        # Converted line endings show in the size.
        real_sizes = await asyncio.to_thread(self._sizes, blobs)
        for path, size in zip(blobs, sizes.splitlines(), strict=True):
            if size != str(real_sizes.get(path)):
                distrusted.append(path)
        return distrusted

    async def _status(self) -> _Status:
        asked = ("--porcelain", "-z", "--no-renames", "--untracked-files=all", "--ignored=matching")
        # To see whether a submodule is dirty, git would run there with the agent's settings.
        where = ("--ignore-submodules=dirty", "--", self.repository.prefix or ".")
        lines = await self.git.fields("status", *asked, *where)
        return await asyncio.to_thread(self._sorted_out, lines)

    def _sorted_out(self, lines: Iterable[str]) -> _Status:
        status = _Status()
        for line in lines:
            state, path = line[1], line[3:]
            if state == " ":
                continue
            file = self.repository.top / path
            if state == "!":
                status.ignored[path] = identity(file)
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
        answers = await asyncio.gather(self.git.fields(*asked), self.real.fields(*asked))
        held, tracked = map(set, answers)
        present = {path for path in tracked if os.path.lexists(self.repository.top / path)}
        self._memo.awaited = sorted(tracked - present)
        await self._edit(self.git, held - tracked, present - held)
        return held != present

    async def _take_in(self, status: _Status) -> dict[str, str]:
        """Bring the index to the files, those of inner repositories too. Return the ignored."""
        ignored: dict[str, str] = {}
        entered: set[str] = set()
        while True:
            ignored |= status.ignored
            # Git looks into another repository's folder only once the index has a file in it.
            unseen = set(status.folders) - entered
            await self._edit(self.git, status.gone, (f"{each}/{_PROBE}" for each in unseen))
            await self._store(status.written)
            if not unseen:
                return ignored
            entered |= unseen
            status = await self._status()

    async def _store(self, paths: Collection[str]) -> None:
        if not paths:
            return
        sizes = await asyncio.to_thread(self._sizes, paths)
        if sum(sizes.values()) > _MAX_NEW_BYTES:
            largest = max(sizes, key=sizes.__getitem__).removeprefix(self.repository.prefix)
            raise WorkspaceError(
                "over 500 MiB of files are new or changed, the largest being "
                f"{printable_name(largest)}. Have git ignore what needs no checkpoint"
            )
        update = ("update-index", "-z", "--add", "--remove", "--replace", "--stdin")
        await self.git.run(*update, given=joined(paths))

    async def _edit(self, git: Git, dropped: Iterable[str], unread: Iterable[str] = ()) -> None:
        """Drop entries from an index, and add some whose files the next status will look at."""
        entries = [index_entry(path, "0", self._no_id) for path in dropped]
        entries += [index_entry(path, "100644", self._no_id.replace("0", "1")) for path in unread]
        if entries:
            await git.run("update-index", "-z", "--replace", "--index-info", given=joined(entries))

    def _sizes(self, paths: Iterable[str]) -> dict[str, int]:
        sizes = {}
        for path in paths:
            with suppress(OSError):
                sizes[path] = os.lstat(f"{self.repository.top}/{path}").st_size
        return sizes
