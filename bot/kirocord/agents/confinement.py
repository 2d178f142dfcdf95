"""Decides whether an agent is confined, and what it may reach besides its working folder."""

import sys
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import kirocord
from kirocord.agents.profiles import Agent, expand_paths
from kirocord.config.schema import Config
from kirocord.workspace.sandbox import Rights, Sandbox

_SHARED_FOLDERS = (Path("/tmp"), Path("/dev/shm"))  # noqa: S108
_OWN_CODE = (Path(sys.prefix), Path(kirocord.__file__))


@dataclass(frozen=True)
class Confinement:
    """One local agent's sandbox.

    With `sandbox = "auto"`, an agent that can't be confined runs without, if only owners use it.
    """

    agent: Agent
    config: Config
    sandbox: Sandbox
    projects: Collection[Path]
    is_for_owners_alone: Callable[[], bool]

    @property
    def is_wanted(self) -> bool:
        return self.agent.config.sandbox is not False

    @property
    def is_required(self) -> bool:
        """Whether the agent may not run without it."""
        is_optional = self.agent.config.sandbox == "auto" and self.is_for_owners_alone()
        return self.is_wanted and not is_optional

    @property
    def advice(self) -> str:
        """What to add when the confined agent fails to start or to sign in."""
        return (
            "The sandbox is on, and may hide a file that it needs. In "
            f"{self.agent.table}, sandbox_readable and sandbox_writable open a path, "
            "and sandbox = false turns it off."
        )

    @cached_property
    def variables(self) -> Mapping[str, str]:
        """Lead to the bot's own caches. The user's hold programs that later run unconfined."""
        cache = self.sandbox.layout.cache
        own = {"XDG_CACHE_HOME": str(cache), "npm_config_cache": str(cache / "npm")}
        written = {name.casefold() for name in self.agent.config.env}
        return {name: path for name, path in own.items() if name.casefold() not in written}

    def common_rights(self) -> Rights:
        """What everyday work needs, and what the operator listed. Git and `setup` get it too."""
        guarded = *self.projects, *_OWN_CODE
        shared = (each for each in _SHARED_FOLDERS if self.sandbox.can_open(each, guarded))
        listed = map(self.config.path, self.agent.config.sandbox_readable)
        readable = tuple(each for each in listed if not self.sandbox.is_private(each))
        return Rights((*self._common_folders(), *shared), readable)

    def rights(self) -> Rights:
        """The common rights, and the agent's own files."""
        preset = self.agent.preset
        writable = *self._paths(preset.folders), *self._paths(preset.settings)
        globs = self._paths(preset.readable)
        readable = tuple(path for each in globs for path in each.parent.glob(each.name))
        return self.common_rights() | Rights(writable, readable)

    def applies(self, in_the_folder: Rights) -> bool:
        """Whether the agent is confined in a folder. If it must be and can't, raise why."""
        rights = in_the_folder | self.rights()
        if self.is_required:
            self.sandbox.check(rights)
        return self.is_required or (self.is_wanted and not self.sandbox.obstacle(rights))

    def make_common_folders(self) -> None:
        """Make the common folders that are missing, as nothing can from inside the sandbox."""
        _make_folders(self._common_folders())

    def make_paths(self) -> None:
        """Make all the writable paths that are missing."""
        preset = self.agent.preset
        self.make_common_folders()
        _make_folders(self._paths(preset.folders))
        for path in self._paths(preset.settings):
            with suppress(OSError):
                path.touch(mode=0o600, exist_ok=False)
                path.write_text("{}")

    def _common_folders(self) -> list[Path]:
        listed = map(self.config.path, self.agent.config.sandbox_writable)
        return [self.sandbox.layout.cache, *listed]

    def _paths(self, templates: Collection[str]) -> list[Path]:
        return expand_paths(templates, {**self.agent.environment, **self.variables})


def _make_folders(paths: Collection[Path]) -> None:
    for path in paths:
        with suppress(OSError):
            path.mkdir(mode=0o700, parents=True)
