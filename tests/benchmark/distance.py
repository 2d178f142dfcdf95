"""Puts the loopback Discord behind TLS, and a delay each way."""

import asyncio
import ssl
import subprocess
from contextlib import asynccontextmanager, suppress

from yarl import URL

DELAY_SECONDS = 0.05


@asynccontextmanager
async def far_away(measured):
    """REST and the Gateway both go that way, and handshakes pay the delay too."""
    discord, folder = measured.discord, measured.folder
    key, certificate = folder / "key.pem", folder / "certificate.pem"
    request = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=stand-in -addext".split()  # noqa: SIM905
    files = ["-keyout", key, "-out", certificate]
    subprocess.run(
        [*request, "subjectAltName=IP:127.0.0.1", *files], check=True, capture_output=True
    )
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.load_cert_chain(certificate, key)
    async with (
        _relay(URL(discord.origin).port, 0, context) as secured,
        _relay(secured, DELAY_SECONDS) as port,
    ):
        discord.gateway.url = f"wss://127.0.0.1:{port}/gateway"
        measured.env["SSL_CERT_FILE"] = str(certificate)
        measured.configure(discord={"api_url": f"https://127.0.0.1:{port}/api/v10"})
        try:
            yield
        finally:
            measured.kill_all()
            await asyncio.sleep(4 * DELAY_SECONDS)


@asynccontextmanager
async def _relay(target, delay, context=None):
    async def serve(reader, writer):
        # TCP's own handshake.
        await asyncio.sleep(2 * delay)
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", target)
        await asyncio.gather(_copy(reader, far_writer, delay), _copy(far_reader, writer, delay))

    async with await asyncio.start_server(serve, "127.0.0.1", 0, ssl=context) as server:
        yield server.sockets[0].getsockname()[1]


async def _copy(reader, writer, delay):
    loop = asyncio.get_running_loop()
    with suppress(OSError):
        while data := await reader.read(1 << 16):
            loop.call_later(delay, writer.write, data)
    loop.call_later(delay, writer.close)
