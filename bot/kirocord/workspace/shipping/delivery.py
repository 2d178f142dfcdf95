"""Takes a checked commit to its branch, and keeps the notes that outlast a kill meanwhile."""

import re
from dataclasses import dataclass, replace

from pydantic import TypeAdapter

from kirocord.workspace.base import OutcomeUnknownError, WorkspaceError
from kirocord.workspace.folders import Project
from kirocord.workspace.shipments import Shipment
from kirocord.workspace.shipping.upstream import Upstream
from kirocord.workspace.worktrees.marks import WorktreeMark
from kirocord.workspace.worktrees.worktree import Worktree

_STORED = TypeAdapter(Shipment)
_LINK = re.compile(r"https?://[^\s<>\"'`\x00-\x1f]+[\w/=]")
_MAX_LINKS = 3
_MAX_OUTPUT = 4000
_NOT_RUN = "has not run"


@dataclass(frozen=True)
class Delivery:
    """Pushes one worktree's shipments, and runs `after_ship` for them."""

    worktree: Worktree
    upstream: Upstream
    project: Project

    @property
    def last(self) -> Shipment | None:
        """The last shipment that has arrived."""
        return self._read(WorktreeMark.SHIPPED)

    async def send(self, shipment: Shipment) -> Shipment:
        """Move the target forward, or raise why it has not moved."""
        if self.project.settings().after_ship:
            shipment = replace(shipment, after_ship_failure=_NOT_RUN)
        self._write(WorktreeMark.PUSHING, shipment)
        try:
            said = await self._move(shipment)
        except WorkspaceError:
            # The connection may have broken after the remote took it.
            if arrived := await self.settle():
                return arrived
            raise
        return self._note_arrival(replace(shipment, links=_links_in(said)))

    async def settle(self) -> Shipment | None:
        """Find out whether a push that got no answer has arrived. Return it if it has."""
        if not (shipment := self._read(WorktreeMark.PUSHING)):
            return None
        target = shipment.target
        if target.remote:
            try:
                await self.upstream.fetch_target(target)
            except WorkspaceError as error:
                raise OutcomeUnknownError(f"{target.remote} doesn't answer", str(error)) from error
        git = self.worktree.source.git
        tip = await git.resolve(target.ref)
        if tip and await git.contains(tip, shipment.commit):
            return self._note_arrival(shipment)
        self.worktree.marks.drop(WorktreeMark.PUSHING)
        return None

    def owed(self) -> Shipment | None:
        """The last shipment, if `after_ship` has yet to succeed for it."""
        last = self.last
        if last and last.after_ship_failure and self.project.settings().after_ship:
            return last
        return None

    async def announce(self, shipment: Shipment, body: str) -> Shipment:
        """Run `after_ship` for a shipment that has arrived, if the project has one."""
        marks = self.worktree.marks
        if not self.project.settings().after_ship:
            return shipment
        variables = {
            "KIROCORD_BRANCH": marks.read(WorktreeMark.OWN_BRANCH),
            "KIROCORD_BASE": shipment.base,
            "KIROCORD_COMMIT": shipment.commit,
            "KIROCORD_TITLE": shipment.title,
            "KIROCORD_FIRST": "0" if marks.has(WorktreeMark.ANNOUNCED) else "1",
        }
        verdict = "The project's check passed." if shipment.is_checked else "No check was run."
        try:
            ended = await self.upstream.run_after_ship(variables, f"{body}\n\n{verdict}\n")
        except WorkspaceError as error:
            return replace(shipment, after_ship_failure=_NOT_RUN, after_ship_output=str(error))
        printed = ended.printed[-_MAX_OUTPUT:]
        links = tuple(dict.fromkeys((*_links_in(printed), *shipment.links)))[:_MAX_LINKS]
        if ended.status != 0:
            return replace(
                shipment, links=links, after_ship_failure=ended.failure, after_ship_output=printed
            )
        marks.write(WorktreeMark.ANNOUNCED)
        return self._note_arrival(replace(shipment, links=links, after_ship_failure=""))

    async def _move(self, shipment: Shipment) -> str:
        target = shipment.target
        if target.remote:
            try:
                return await self.upstream.push(shipment.commit, target)
            except WorkspaceError as error:
                raise WorkspaceError(f"the push to {target.remote} failed", str(error)) from error
        # The thread's own branch in the project is there already.
        if target.branch == shipment.base:
            await self.upstream.move_checkout(shipment.commit, target)
        return ""

    def _note_arrival(self, shipment: Shipment) -> Shipment:
        self._write(WorktreeMark.SHIPPED, shipment)
        self.worktree.marks.drop(WorktreeMark.PUSHING)
        return shipment

    def _read(self, mark: WorktreeMark) -> Shipment | None:
        if stored := self.worktree.marks.read(mark):
            return _STORED.validate_json(stored)
        return None

    def _write(self, mark: WorktreeMark, shipment: Shipment) -> None:
        self.worktree.marks.write(mark, _STORED.dump_json(shipment).decode())


def _links_in(printed: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(_LINK.findall(printed)))[-_MAX_LINKS:]
