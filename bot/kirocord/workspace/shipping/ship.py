"""One ship, step by step: commit, bring in the base, check, push and announce."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial
from typing import TypeVar

from kirocord.concurrency import Lanes
from kirocord.workspace.base import CheckResult, OutcomeUnknownError, ShipResult, WorkspaceError
from kirocord.workspace.checkpoints import diffs
from kirocord.workspace.checks import CheckRunner, has_passed_already
from kirocord.workspace.folders import Folders
from kirocord.workspace.shipments import Shipment, ShipRequest, ShipTarget
from kirocord.workspace.shipping import committing, merges
from kirocord.workspace.shipping.delivery import Delivery
from kirocord.workspace.shipping.guards import Guards
from kirocord.workspace.shipping.upstream import Upstream
from kirocord.workspace.worktrees.marks import WorktreeMark
from kirocord.workspace.worktrees.publishing import (
    Publisher,
    last_published,
    move_own_branch,
    send_commit,
)
from kirocord.workspace.worktrees.source import Base
from kirocord.workspace.worktrees.worktree import Worktree

_T = TypeVar("_T")
# How often it starts again from a base that has moved during the check or the push.
_TRIES = 4


class Ship:
    """Ships one worktree once. The check and the transfers run outside the folder's lane."""

    def __init__(
        self,
        request: ShipRequest,
        worktree: Worktree,
        base: Base,
        folders: Folders,
        upstream: Upstream,
        checks: CheckRunner,
        lanes: Lanes,
    ) -> None:
        self._request = request
        self._worktree = worktree
        self._base = base
        self._folders = folders
        self._upstream = upstream
        self._checks = checks
        self._lanes = lanes
        self._project = worktree.source.git
        self._own_branch = worktree.marks.read(WorktreeMark.OWN_BRANCH)
        self._is_a_merge = folders.project.settings().ship == "merge"
        self._target = self._find_target()
        self._guards = Guards(worktree, folders.project.secrets, base)
        self._delivery = Delivery(worktree, upstream, folders.project)
        self._identity: dict[str, str] = {}
        # The commits of the base and of a target on a remote, by name, as they were last fetched.
        self._tips: dict[str, str] = {}
        self._last_check: CheckResult | None = None
        self._is_stopped = False
        self._is_sending = False

    async def stop(self) -> bool:
        """Have it end before the push, unless that has begun."""
        if self._is_sending:
            return False
        self._is_stopped = True
        await self._checks.stop(self._worktree)
        return True

    async def run(self) -> ShipResult:
        """Ship, or raise `WorkspaceError` with nothing pushed."""
        await self._checks.stop(self._worktree)
        await self._in_lane(partial(merges.check_mended, self._worktree))
        await self._fetch()
        late = await self._delivery.settle()
        tip = await self._in_lane(self._commit)
        shipment = await self._send_if_new(tip)
        if self._last_check and not self._last_check.has_passed:
            return ShipResult(check=self._last_check)
        if shipment := shipment or late or self._delivery.owed():
            self._is_sending = True
            shipment = await self._delivery.announce(shipment, self._request.body)
        return ShipResult(shipment, self._last_check)

    def _find_target(self) -> ShipTarget:
        base = self._base
        own = self._own_branch
        if self._is_a_merge:
            return ShipTarget(base.remote, base.name, base.ref)
        if base.remote:
            return ShipTarget(base.push_remote, own, f"refs/remotes/{base.push_remote}/{own}")
        return ShipTarget("", own, f"refs/heads/{own}")

    async def _fetch(self) -> None:
        base = self._base
        target = self._target
        if base.remote:
            try:
                await self._upstream.fetch_base(base, target)
            except WorkspaceError as error:
                raise WorkspaceError(f"the fetch from {base.remote} failed", str(error)) from error
        self._tips = {base.name: await self._project.resolve(base.ref)}
        if (
            target.remote
            and not self._is_a_merge
            and (tip := await self._project.resolve(target.ref))
        ):
            self._tips[f"{target.remote}/{target.branch}"] = tip

    async def _commit(self) -> str:
        """Commit the files, if nothing is against them or the commits so far. Return the tip."""
        self._raise_if_stopped()
        known = list(self._tips.values())
        before = await self._send_head()
        if self._base.remote:
            await self._guards.check_origin(before, known[0], known[1:])
        await self._guards.check_commits(before, known)
        git = self._folders.runner_like_an_agent(self._worktree).within(self._worktree.tree)
        self._identity = await committing.identity_in(git)
        message = f"{self._request.title}\n\n{self._request.credits}\n"
        await committing.commit_all(git.configured(self._identity), self._guards, message)
        tip = await self._send_head()
        # The agent may have left the thread's branch, and work on it.
        own = await self._worktree.clone.git.resolve(f"refs/heads/{self._own_branch}")
        if own and own != tip:
            await send_commit(self._worktree.clone.git, self._worktree.source, own)
            tip = await self._merged(tip, own, self._own_branch)
        # A hook may have added to the commit.
        await self._guards.check_commits(tip, [*known, before])
        await self._move_to(tip)
        return tip

    async def _send_if_new(self, tip: str) -> Shipment | None:
        tries_left = _TRIES
        while await self._has_new_commits(tip):
            tip = await self._in_lane(partial(self._bring_in, tip))
            if not (shipment := await self._describe(tip)) or not await self._passes_the_check():
                return None
            self._raise_if_stopped()
            self._is_sending = True
            try:
                return await self._delivery.send(shipment)
            except OutcomeUnknownError:
                raise
            except WorkspaceError:
                self._is_sending = False
                tries_left -= 1
                # A refusal need not say that the branch has moved.
                earlier = self._tips
                await self._fetch()
                if self._tips == earlier or not tries_left:
                    raise
        return None

    async def _has_new_commits(self, tip: str) -> bool:
        known = list(self._tips.values())
        # A forge deletes a branch once it is merged, and may have squashed its commits.
        if (last := self._delivery.last) and last.target == self._target:
            known.append(last.commit)
        asking = ("rev-list", "-1", "--ignore-missing", tip, "--not", *known, "--")
        return bool(await self._project.run(*asking))

    async def _bring_in(self, tip: str) -> str:
        for name, commit in reversed(self._tips.items()):
            tip = await self._merged(tip, commit, name)
        self._worktree.marks.drop(WorktreeMark.CONFLICT)
        await self._move_to(tip)
        return tip

    async def _merged(self, tip: str, other: str, name: str) -> str:
        into = self._is_a_merge and name == self._base.name
        return await merges.merged(self._worktree, tip, other, name, self._identity, into=into)

    async def _describe(self, tip: str) -> Shipment | None:
        """The shipment of a commit, unless that would change nothing."""
        base = self._base.name
        changes = await diffs.changes(
            self._project.within(self._worktree.source.top),
            self._tips[base],
            tip,
            "",
            (),
            with_patch=False,
        )
        # A branch that was pushed has to learn that its work was taken back.
        if not changes.count and self._tips.keys() == {base}:
            return None
        return Shipment(
            self._request.key,
            self._request.title,
            self._target,
            base,
            tip,
            changes.count,
            changes.added,
            changes.removed,
            is_checked=bool(self._folders.project.settings().check),
        )

    async def _passes_the_check(self) -> bool:
        worktree = self._worktree
        command = self._folders.project.settings().check
        if not command or await self._in_lane(partial(has_passed_already, worktree, command)):
            return True
        self._raise_if_stopped()
        check_id = await self._checks.start(self._folders, worktree)
        self._last_check = await self._checks.result_of(worktree, check_id)
        if not self._last_check:
            self._raise_if_stopped()
            raise WorkspaceError("the check was stopped")
        return self._last_check.has_passed

    async def _send_head(self) -> str:
        """Give the project the commit that the worktree is on, and return it."""
        worktree = self._worktree
        head = await worktree.clone.git.resolve("HEAD")
        if not head:
            raise WorkspaceError(
                "the worktree is on no commit. Have the agent check out its branch"
            )
        if head != last_published(worktree.marks):
            await send_commit(worktree.clone.git, worktree.source, head)
        return head

    async def _move_to(self, commit: str) -> None:
        """Bring the files, and the thread's branch here and in the project, to a later commit."""
        worktree = self._worktree
        git = worktree.clone.git.without_hooks()
        if commit != await git.resolve("HEAD"):
            await merges.advance(worktree, commit)
        if commit != last_published(worktree.marks):
            await git.run("update-ref", f"refs/heads/{self._own_branch}", commit)
            # The project has all of this commit already, so publishing need not send it.
            await move_own_branch(worktree.source, worktree.marks, commit)
            await Publisher(worktree.clone).publish()

    def _raise_if_stopped(self) -> None:
        if self._is_stopped:
            raise WorkspaceError("it was cancelled, and nothing was pushed")

    async def _in_lane(self, work: Callable[[], Awaitable[_T]]) -> _T:
        return await asyncio.shield(self._lanes.run(self._worktree.tree, work))
