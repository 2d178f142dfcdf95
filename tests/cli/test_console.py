import os
import pty
import signal
import subprocess
from contextlib import suppress

from standins.bot import COMMAND
from standins.kiro import OPUS
from standins.waiting import until


async def test_each_piped_line_waits_for_the_reply_before(command, kiro):
    typed = kiro.script("\x1b[2Jone ") + "\n!model opus\n[[permission]]\n!allow\n[[permission]]\n"
    done = await command.complete("console", typed=typed, discord=None)
    wanted = [
        "one answer 1 from auto",
        "model updated",
        "rm -r build",
        f"allow_once answer 2 from {OPUS}",
        "stopped",
    ]
    positions = [done.stdout.index(each) for each in wanted]
    assert positions == sorted(positions)
    assert (done.returncode, done.stderr) == (0, "")
    assert "\x1b" not in done.stdout
    assert not command.state.exists()
    assert not kiro.running()


async def test_in_a_terminal_ctrl_c_cancels_the_turn_and_then_quits(command, kiro):
    command.configure(discord=None)
    ours, theirs = pty.openpty()
    os.set_blocking(ours, False)
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    env = command.env | {"TERM": "xterm"}
    command.process = subprocess.Popen([COMMAND, "console"], cwd=command.folder, env=env, **streams)
    shown = bytearray()

    def shows(text, times=1):
        with suppress(BlockingIOError):
            shown.extend(os.read(ours, 1 << 16))
        return shown.count(text.encode()) >= times

    try:
        await until(lambda: shows("starting the agent") and shows("›"))
        os.write(ours, kiro.script("so far").encode() + b" [[hold]]\n")
        await until(lambda: shows("so far"))
        command.process.send_signal(signal.SIGINT)
        await until(lambda: shows("cancelled") and shows("›", 2))
        command.process.send_signal(signal.SIGINT)
        assert await command.exit_status() == 0
    finally:
        command.process.kill()
        os.close(ours)
        os.close(theirs)
