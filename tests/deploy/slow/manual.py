"""Runs the commands that the manual gives, as they stand there."""

import asyncio
import re
import subprocess
import textwrap

from deploy.shipped import ROOT


def steps(page, heading):
    """The shell blocks under a heading of one deployment's page."""
    text = (ROOT / "docs/deploy" / page).read_text()
    section = text.partition(f"\n## {heading}\n")[2].partition("\n## ")[0]
    return [textwrap.dedent(each) for each in re.findall(r"```sh\n(.*?)```", section, re.DOTALL)]


async def shell(script, *prefix, status=0, **options):
    """Run a script while the stand-ins go on answering, and return all that it printed."""
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    argv = [*prefix, "bash", "-ec", script]
    done = await asyncio.to_thread(
        subprocess.run, argv, text=True, timeout=400, **streams, **options
    )
    assert done.returncode == status, f"{script}\n{done.stdout[-3000:]}"
    return done.stdout


def pointed_at(discord, file):
    """The command that aims a bot's configuration at the stand-in."""
    return f"""sed -i '/^.discord.$/a api_url = "{discord.origin}/api/v10"' {file}"""
