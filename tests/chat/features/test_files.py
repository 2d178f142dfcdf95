import re

from standins.discord.payloads import OWNER, TOKEN
from standins.repository import git

CLOSED = "done.*-# auto"


async def test_file_serves_the_working_folder_and_nothing_else(folder_and_agent, bot, discord):
    work, _ = folder_and_agent
    picture = b"\x89PNG\xff\0" + bytes(range(256))
    (work / "my report.md").write_text(f"all green {TOKEN}\n")
    (work / "chart.png").write_bytes(picture)
    (work / "inside").symlink_to("cart.py")
    (work / "outside").symlink_to(bot.file)
    (work / "logs").mkdir()
    thread = await discord.converse()
    with (work / "huge.bin").open("wb") as file:
        file.truncate((10 << 20) + 1)

    await discord.slash(thread, "file", r"all green \[secret\]", path="my report.md")
    await discord.ask(thread, "!file `inside`", "total = 1")
    await discord.ask(thread, "!file chart.png", "PNG")
    (sent,) = discord.posts_in(thread)[-1]["attachments"]
    assert (sent["filename"], discord.files[sent["id"]]) == ("chart.png", picture)
    for path in ("../kirocord.toml", bot.file, "outside", ".git/config", "local.cfg"):
        await discord.ask(thread, f"!file {path}", "not allowed")
    await discord.ask(thread, "!file local.cfg", "private", by=OWNER)
    await discord.ask(thread, "!file .git/config", "not allowed", by=OWNER)
    for path, why in (("nope", "no .*file"), ("logs", "file"), ("huge.bin", "too large")):
        await discord.ask(thread, f"!file {path}", f"cannot attach that.*{why}")
    await discord.ask(thread, "!file", "needs a path")

    async def offered(typed, **who):
        return list(await discord.autocomplete(thread, typed, command="file", option="path", **who))

    assert await offered("REP") == ["my report.md"]
    assert (await offered("local"), await offered("local", by=OWNER)) == ([], ["local.cfg"])


async def test_what_is_not_short_text_is_saved_where_git_ignores_it(folder_and_agent, discord):
    work, kiro = folder_and_agent
    saved = {
        "../../spec $(x).pdf": b"%PDF-1.7\0\xff",
        "export.csv": "town\nZürich\n".encode("utf-16"),
        "long.log": b"x" * ((100 << 10) + 1),
    }
    files = [discord.attach("upload", data) | {"filename": name} for name, data in saved.items()]
    thread = await discord.mention("add up", attachments=[*files, discord.attach("a.txt", b"41")])
    await discord.see(thread, CLOSED)
    (prompt,) = kiro.prompts()
    paths = re.findall(r"saved in the working folder as ([\w./-]+)\]", prompt)
    assert [(work / each).read_bytes() for each in paths] == list(saved.values())
    assert "a.txt]\n41\n" in prompt
    assert not git(work, "status", "--short")
    await discord.ask(thread, "!diff all", "no changes")


async def test_a_file_that_cannot_be_saved_is_named(bot, discord, repository, tmp_path):
    (elsewhere := tmp_path / "elsewhere").mkdir()
    (repository / ".kirocord").symlink_to(elsewhere)
    await bot.start()
    thread = await discord.mention("read it", attachments=[discord.attach("a.pdf", b"\0")])
    await discord.see(thread, rf"skipped a\.pdf.*could not be saved.*{CLOSED}")
    assert not list(elsewhere.iterdir())
