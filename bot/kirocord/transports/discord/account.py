"""The bot's application, and what Discord's refusals at the start mean for the operator."""

from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager

import hikari

from kirocord.chat.access import Gate
from kirocord.config import tokens
from kirocord.config.schema import DiscordConfig
from kirocord.errors import ConfigError, DiscordRefusedError, SetupError
from kirocord.transports.discord.connections import proxy_settings

THREAD_PERMISSIONS = (
    hikari.Permissions.CREATE_PUBLIC_THREADS | hikari.Permissions.CREATE_PRIVATE_THREADS
)
NEEDED_PERMISSIONS = (
    hikari.Permissions.VIEW_CHANNEL
    | hikari.Permissions.SEND_MESSAGES
    | hikari.Permissions.SEND_MESSAGES_IN_THREADS
    | THREAD_PERMISSIONS
    | hikari.Permissions.READ_MESSAGE_HISTORY
    | hikari.Permissions.ADD_REACTIONS
    | hikari.Permissions.ATTACH_FILES
)

_REMEDY = f"{tokens.WHERE_TO_GET_ONE} into {tokens.VARIABLE}."
_REFUSED = f"Discord refused the bot token. {_REMEDY}"
INTENT_IS_OFF = (
    "The Message Content intent is off. Switch it on under Bot in the Developer Portal, "
    "or set message_content = false in [discord]."
)


@contextmanager
def explained_failures() -> Iterator[None]:
    """Turn hikari's errors at the start into a cause and a remedy."""
    try:
        yield
    except hikari.UnauthorizedError as error:
        raise DiscordRefusedError(_REFUSED) from error
    except hikari.GatewayServerClosedConnectionError as error:
        causes: dict[int | None, str] = {
            hikari.ShardCloseCode.AUTHENTICATION_FAILED: _REFUSED,
            hikari.ShardCloseCode.DISALLOWED_INTENT: INTENT_IS_OFF,
        }
        if error.code in causes:
            raise DiscordRefusedError(causes[error.code]) from error
        raise SetupError(f"Discord closed the Gateway: {error}") from error
    except (hikari.HTTPError, hikari.GatewayError) as error:
        raise SetupError(
            f"Discord can't be reached: {error}. Check the network and [discord] api_url."
        ) from error
    except RuntimeError as error:
        # hikari has no class of its own for this, such as when the day's connects are used up.
        raise SetupError(f"Discord's Gateway didn't take the bot: {error}.") from error


@asynccontextmanager
async def rest_client(config: DiscordConfig) -> AsyncIterator[hikari.api.RESTClient]:
    """Open a client for Discord's REST API alone."""
    if flaw := tokens.flaw_in(config.bot_token):
        raise ConfigError(f"{flaw} {_REMEDY}")
    app = hikari.RESTApp(url=config.api_url.rstrip("/"), proxy_settings=proxy_settings())
    await app.start()
    try:
        with explained_failures():
            async with app.acquire(config.bot_token, hikari.TokenType.BOT) as rest:
                yield rest
    finally:
        await app.close()


async def fetch_application(config: DiscordConfig) -> hikari.Application:
    """Ask Discord whose bot this is, which also checks the token."""
    async with rest_client(config) as rest:
        return await rest.fetch_application()


def gate_for(config: DiscordConfig, application: hikari.Application) -> Gate:
    """Make the gate. With no owners listed, the application's owner is one."""
    # A team's list includes read-only and invited people, so only its owner counts.
    owner = application.team.owner_id if application.team else application.owner.id
    return Gate(
        owners=config.owners or (str(owner),),
        users=config.allowed_users,
        roles=config.allowed_roles,
        bots=config.allowed_bots,
        channels=config.allowed_channels,
        allow_everyone=config.allow_everyone,
        allow_dm=config.allow_dm,
        owner_only_controls=config.owner_only_controls,
    )


def invite_link(application: hikari.Application) -> str:
    """The link that adds the bot to a server, with the permissions that it needs."""
    return (
        f"https://discord.com/oauth2/authorize?client_id={application.id}"
        f"&scope=bot+applications.commands&permissions={NEEDED_PERMISSIONS.value}"
    )
