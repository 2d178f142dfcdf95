import pytest

from deploy.machine import Machine
from deploy.shipped import TOKENS


@pytest.fixture
def machine(tmp_path, discord, kiro):
    running = Machine(tmp_path / "machine", discord, kiro)
    yield running
    running.kill_all()
    for each in running.instances:
        assert not [text for text in ("Traceback", *TOKENS.values()) if text in each.log]
