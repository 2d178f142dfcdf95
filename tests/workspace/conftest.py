"""A workspace on a real repository, with no bot around it."""

import os

import pytest

from kirocord.concurrency import Tasks
from kirocord.config.schema import ProjectConfig
from kirocord.masking import Secrets
from kirocord.workspace.base import WorkspaceError
from kirocord.workspace.folders import Project
from kirocord.workspace.layout import Layout
from kirocord.workspace.local import LocalWorkspace
from kirocord.workspace.sandbox import Rights, Sandbox, system_obstacle
from standins.repository import make_repository


@pytest.fixture
def work(tmp_path):
    return make_repository(tmp_path / "work")


@pytest.fixture
def open_workspace(tmp_path):
    """Each call is a new start of the bot."""

    def start(
        root,
        *,
        isolation="shared",
        setup="",
        secrets=(),
        writable=(),
        own_paths=(),
        settings=ProjectConfig,
        known=None,
    ):
        environment = {name: os.environ[name] for name in ("PATH", "HOME")}
        layout = Layout(tmp_path / "own")
        sandbox = Sandbox(secrets, (), layout, "bot") if secrets else None
        project = Project(
            root,
            isolation,
            setup,
            environment,
            sandbox,
            Rights(tuple(writable)),
            own_paths,
            settings,
            operators_environment=environment | {"FORGE_TOKEN": "the operator's"},
            secrets=known or Secrets(),
        )
        return LocalWorkspace({"default": project}, layout, "bot", Tasks(WorkspaceError, OSError))

    return start


@pytest.fixture
def workspace(open_workspace, work):
    return open_workspace(work)


@pytest.fixture
def open_isolated(open_workspace, work, tmp_path):
    """Starts a workspace with worktrees, which is confined where the system allows."""

    def start(root=work, **further):
        secrets = () if system_obstacle() else [tmp_path / "secret"]
        return open_workspace(root, isolation="auto", secrets=secrets, **further)

    return start
