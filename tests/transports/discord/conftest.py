import pytest

from kirocord.chat.hub import Hub


@pytest.fixture
def outlet(monkeypatch):
    """Gives the running bot's outlet, to be used as `chat` uses it."""
    attached, attach = [], Hub.attach

    def spy(hub, transport, given):
        attached.append(given)
        attach(hub, transport, given)

    monkeypatch.setattr(Hub, "attach", spy)
    return lambda: attached[-1]
