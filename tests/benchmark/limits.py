"""What large input costs: at a size and at ten times it, below each limit and past it."""

from benchmark.rig import MIB, Row, subject
from standins.waiting import until


async def _cost(send, size):
    """CPU seconds, and by how much the peak of memory rises, in a process of its own."""
    async with subject() as ours:
        await ours.start()
        thread = await ours.discord.converse()
        await ours.settle()
        cpu, peak = ours.cpu(), ours.memory("VmHWM")
        await send(ours, thread, size)
        return ours.cpu() - cpu, ours.memory("VmHWM") - peak


async def _answer(ours, thread, size):
    await ours.turn(thread, ours.kiro.script("word " * (size // 5)))


async def _flood(ours, thread, size):
    await ours.turn(thread, f"[[flood {size // MIB}]] [[hold]]")


async def _line(ours, thread, size):
    await ours.turn(thread, f"[[tool-output {size}]]")


async def _attachment(ours, thread, size):
    await ours.turn(thread, "see", attachments=[ours.discord.attach("a.txt", b"x" * size)])


async def _queue(ours, thread, size):
    await ours.discord.say(thread, "[[hold]]")
    await ours.kiro.prompted(2)
    for _ in range(size):
        await ours.discord.say(thread, "word " * 400)
    await ours.discord.ask(thread, "!cancel", "cancelled")
    await until(lambda: len(ours.kiro.prompts()) == 3)


async def limits():
    cases = {
        "An answer of 0.5 and 5 MiB": (_answer, MIB // 2),
        "An answer of 9 and 90 MiB (refused)": (_flood, 9 * MIB),
        "A line from the agent of 2 and 20 MiB": (_line, 2 * MIB),
        "A line from the agent of 33 and 330 MiB (refused)": (_line, 33 * MIB),
        "An attachment of 2 and 20 MiB": (_attachment, 2 * MIB),
        "An attachment of 21 and 210 MiB (skipped)": (_attachment, 21 * MIB),
        "5 and 50 queued messages": (_queue, 5),
        "50 and 500 queued messages (450 refused)": (_queue, 50),
    }
    rows = []
    for measure, (send, size) in cases.items():
        (cpu, peak), (more_cpu, more_peak) = await _cost(send, size), await _cost(send, 10 * size)
        detail = f"CPU {cpu:.2f} and {more_cpu:.2f} s, peak +{peak:.0f} and +{more_peak:.0f} MiB"
        rows.append(Row(measure, more_cpu / cpu, "×", detail))
    return rows
