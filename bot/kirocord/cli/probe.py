"""Opens one session, to learn what the agent offers."""

import uuid
from pathlib import Path

from kirocord.cli import agent, process
from kirocord.config.schema import Config
from kirocord.errors import SetupError
from kirocord_acp.catalog import Selection, Setting
from kirocord_acp.errors import AgentError
from kirocord_acp.opener import Opener


async def models_of(config: Config, folder: Path) -> Selection:
    opener = Opener(agent.launcher(config, uuid.uuid4().hex), agent.timeouts(config))
    try:
        session = await opener.open(folder)
    except AgentError as error:
        cause = process.secrets_in(config).mask(str(error))
        raise SetupError(f"No session could be opened: {cause}") from error
    await session.close()
    return session.catalog[Setting.MODEL]
