"""All that is done with the operator's credentials: fetching, pushing and `after_ship`.

It is not confined. So it runs in the checkout, with no hook, and takes commits only by their ids.
"""

import asyncio
import logging
import re
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from kirocord.markup import last_lines
from kirocord.workspace.base import WorkspaceError
from kirocord.workspace.folders import Folders
from kirocord.workspace.git import Git, GitError
from kirocord.workspace.programs import Ended
from kirocord.workspace.sandbox import Rights
from kirocord.workspace.shipments import ShipTarget
from kirocord.workspace.worktrees.source import Base

_log = logging.getLogger(__name__)
TRANSFER_SECONDS = 300
AFTER_SHIP_SECONDS = 300
_PROBE_SECONDS = 20
_POLL_SECONDS = 1
_NO_PROMPTS = {"GIT_TERMINAL_PROMPT": "0", "SSH_ASKPASS_REQUIRE": "never", "GCM_INTERACTIVE": "0"}
_GIVE_UP_ON_SILENCE = {"http.lowSpeedLimit": "1", "http.lowSpeedTime": "60"}
_FETCH = ("fetch", "--quiet", "--prune", "--no-tags", "--no-recurse-submodules")
_PUSH = ("push", "--quiet", "--no-follow-tags", "--recurse-submodules=no")
_CREDENTIALS_IN_A_URL = re.compile(r"(?<=://)[^\s/]+@")


class Upstream:
    """One project's way to its remote."""

    def __init__(self, folders: Folders) -> None:
        # Why the base's last fetch failed, until one works.
        self.fetch_failure = ""
        self._folders = folders
        self._project = folders.project
        # Two at once would fail on the lock of a ref.
        self._fetching = asyncio.Lock()

    async def keep_fetching(self) -> None:
        """Fetch the base now, and then every `fetch_seconds`, until cancelled."""
        due_from = None
        while True:
            seconds = self._project.settings().fetch_seconds
            if seconds and (due_from is None or time.monotonic() >= due_from + seconds):
                await self.refresh()
                due_from = time.monotonic()
            await asyncio.sleep(_POLL_SECONDS)

    async def refresh(self) -> None:
        """Fetch the base, if this project's is ever fetched. A failure is only noted."""
        with suppress(WorkspaceError, OSError):
            if base := await self._base_to_fetch():
                await self.fetch_base(base)
            else:
                self.fetch_failure = ""

    async def probe(self) -> Base | None:
        """Make sure that the base could be fetched, and return it if it ever is."""
        if base := await self._base_to_fetch():
            asking = ("ls-remote", "--", base.remote, f"refs/heads/{base.name}")
            try:
                answer = await self._git().run(*asking, seconds=_PROBE_SECONDS)
            except GitError as error:
                raise WorkspaceError(self._reason(error)) from error
            if not answer:
                raise WorkspaceError(f"{base.remote} has no branch {base.name}")
        return base

    async def fetch_base(self, base: Base, target: ShipTarget | None = None) -> None:
        """Fetch the base with its files in Git LFS, and a ship's target too."""
        refspecs = [f"+refs/heads/{base.name}:{base.ref}"]
        if target and target.remote == base.remote and target.ref != base.ref:
            refspecs.append(_refspec_if_present(target))
        elif target and target.remote != base.remote:
            await self.fetch_target(target)
        try:
            await self._fetch(base.remote, refspecs)
            if await self._uses_lfs():
                await self._transfer("lfs", "fetch", "--", base.remote, base.ref)
        except WorkspaceError as error:
            if str(error) != self.fetch_failure:
                _log.warning("In %s, fetch failed: %s", self._project.root, error)
            self.fetch_failure = str(error)
            raise
        self.fetch_failure = ""

    async def fetch_target(self, target: ShipTarget) -> None:
        """Fetch a branch that the remote may not have."""
        await self._fetch(target.remote, [_refspec_if_present(target)])

    async def push(self, commit: str, target: ShipTarget) -> str:
        """Move a remote's branch forward to a commit. Return what the remote has said."""
        # Its hook, which would upload the files, is off with all the others.
        if await self._uses_lfs():
            await self._transfer("lfs", "push", "--", target.remote, commit)
        refspec = f"{commit}:refs/heads/{target.branch}"
        return await self._transfer(*_PUSH, "--", target.remote, refspec)

    async def move_checkout(self, commit: str, target: ShipTarget) -> None:
        """Move the checkout forward, unless that would overwrite a file that no commit has."""
        source = self._folders.source
        checkout = await source.repository()
        if checkout.ref != target.ref:
            raise WorkspaceError(f"the checkout is no longer on {target.branch}")
        # It needs no credential, and a filter that it runs may be a tracked script.
        git = source.git.allowed(Rights((checkout.top,)))
        if git.sandbox and git.sandbox.obstacle(git.rights):
            git = replace(git, sandbox=None)
        try:
            await git.fast_forward(commit, seconds=TRANSFER_SECONDS)
        except GitError as error:
            raise WorkspaceError("the checkout can't be moved", error.complaint) from error

    async def run_after_ship(self, variables: Mapping[str, str], body: str) -> Ended:
        """Run the operator's command in the checkout."""
        with self._folders.layout.temporary_folder() as scratch:
            file = Path(scratch, "body.md")
            await asyncio.to_thread(file.write_text, body, "utf-8", "replace")
            runner = self._git().within(self._project.root, KIROCORD_BODY_FILE=file, **variables)
            ended = await runner.shell(self._project.settings().after_ship, AFTER_SHIP_SECONDS)
        return replace(ended, printed=self._masked(ended.printed))

    async def _base_to_fetch(self) -> Base | None:
        folders = self._folders
        if folders.is_scratch or not await folders.gives_worktrees():
            return None
        base = await folders.source.base()
        return base if base and base.remote else None

    async def _uses_lfs(self) -> bool:
        return ((await self._folders.source.repository()).common / "lfs/objects").is_dir()

    async def _fetch(self, remote: str, refspecs: Sequence[str]) -> None:
        async with self._fetching:
            await self._transfer(*_FETCH, "--no-write-fetch-head", "--", remote, *refspecs)

    async def _transfer(self, *arguments: str) -> str:
        try:
            return self._masked(await self._git().messages(*arguments, seconds=TRANSFER_SECONDS))
        except GitError as error:
            raise WorkspaceError(self._reason(error)) from error

    def _git(self) -> Git:
        if watch := self._folders.settings_watch:
            watch.check_trusted()
        git = Git(self._project.root, {**self._project.operators_environment, **_NO_PROMPTS})
        return git.without_hooks().configured(_GIVE_UP_ON_SILENCE)

    def _reason(self, error: GitError) -> str:
        said = self._masked(error.complaint).splitlines()
        return last_lines("\n".join(each.rstrip() for each in said if not each.startswith("hint:")))

    def _masked(self, text: str) -> str:
        return _CREDENTIALS_IN_A_URL.sub("", self._project.secrets.mask(text))


def _refspec_if_present(target: ShipTarget) -> str:
    """As a pattern, since git fails on a plain name that the remote lacks."""
    return f"+refs/heads/{target.branch}*:{target.ref}*"
