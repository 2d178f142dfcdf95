"""A workspace on a real repository, with no bot around it."""

import os

import pytest

from kirocord.concurrency import Tasks
from kirocord.workspace.base import WorkspaceError
from kirocord.workspace.folders import Project, private_folders
from kirocord.workspace.local import LocalWorkspace
from kirocord.workspace.sandbox import Sandbox
from standins.repository import make_repository


@pytest.fixture
def work(tmp_path):
    return make_repository(tmp_path / "work")


@pytest.fixture
def open_workspace(tmp_path):
    """Each call is a new start of the bot."""

    def start(root, *, is_isolated=False, setup="", secrets=(), writable=()):
        environment = {name: os.environ[name] for name in ("PATH", "HOME")}
        sandbox = Sandbox(secrets, private_folders(tmp_path / "own"), "bot") if secrets else None
        projects = {"default": Project(root, is_isolated, setup, environment, sandbox, writable)}
        return LocalWorkspace(projects, tmp_path / "own", "bot", Tasks(WorkspaceError, OSError))

    return start


@pytest.fixture
def workspace(open_workspace, work):
    return open_workspace(work)
