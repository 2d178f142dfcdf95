"""Where a working folder stands in its git repository."""

from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from kirocord.workspace.base import NoRepositoryError, WorkspaceError
from kirocord.workspace.git import Git, top_of

_PLACES = ("--path-format=absolute", "--show-toplevel", "--git-dir", "--git-common-dir")


@dataclass(frozen=True)
class Repository:
    """A working folder's place, its git folders, and the commit that is checked out."""

    top: Path
    prefix: str
    own: Path
    common: Path
    object_format: str
    head: str
    # The ref that `HEAD` names. It is empty before the first commit.
    ref: str

    @classmethod
    async def of(cls, git: Git) -> "Repository":
        """Ask git, unless its last answer still holds. Raise `NoRepositoryError` outside one."""
        if not (top := top_of(git.folder)):
            raise NoRepositoryError("the working folder is in no git repository")
        last = _last_answer(git.folder.resolve(), top)
        # Taken before git is asked, so that a change meanwhile shows the next time.
        stamp = last.repository.stamp() if last.repository else {}
        if not (last.repository and stamp and stamp == last.stamp):
            last.repository = await cls._ask(git)
            last.stamp = stamp
        return last.repository

    @property
    def folder(self) -> Path:
        """The working folder."""
        return self.top / self.prefix

    @classmethod
    async def _ask(cls, git: Git) -> "Repository":
        asked = (*_PLACES, "--show-object-format", "--revs-only", "HEAD", "--symbolic-full-name")
        answer = (await git.text("rev-parse", *asked, "HEAD")).split("\n")
        # Before the first commit, the last two are left out.
        answer += ["", ""]
        top, own, common, object_format, head, ref, *_ = answer
        if not git.folder.resolve().is_relative_to(top):
            raise WorkspaceError(
                "the repository's core.worktree leads away from the working folder"
            )
        prefix = "".join(f"{part}/" for part in git.folder.resolve().relative_to(top).parts)
        return cls(Path(top), prefix, Path(own), Path(common), object_format, head, ref)

    def stamp(self) -> dict[Path, str]:
        """The state of each file that the answer came from. Git replaces them to change them."""
        shared = (self.ref, "config", "packed-refs", "reftable")
        link = {self.top / ".git"} - {self.own}
        files = (
            *link,
            self.own / "HEAD",
            self.own / "reftable",
            *map(self.common.joinpath, shared),
        )
        if self.ref:
            return {file: stamp_of(file) for file in files}
        return {}


@dataclass
class _Lookup:
    """What git last said of a folder's repository."""

    repository: Repository | None = None
    stamp: dict[Path, str] | None = None


@lru_cache(maxsize=256)
def _last_answer(_folder: Path, _top: Path) -> _Lookup:
    return _Lookup()


def stamp_of(path: Path) -> str:
    """A text that changes whenever a file is written or replaced. It is empty for no file."""
    with suppress(OSError):
        found = path.lstat()
        return f"{found.st_ino}:{found.st_size}:{found.st_mtime_ns}:{found.st_ctime_ns}"
    return ""
