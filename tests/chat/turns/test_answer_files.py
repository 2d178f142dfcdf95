import pytest

from kirocord.chat.turns.answer_files import links_in
from kirocord.workspace.base import FileLink
from standins.discord.payloads import OWNER, TOKEN
from standins.repository import shell


@pytest.mark.parametrize(
    ("text", "links"),
    [
        ("![a](a%20b.png) [b](<c d.pdf#page=2>)", [("a b.png", True), ("c d.pdf", False)]),
        ("![a][1]\n\n[1]: /w/a.png", [("/w/a.png", True)]),
        ("`![a](a.png)`\n```\n![a](a.png)\n```", []),
        ("![a](https://example.invalid/a.png) [b](//host/b.pdf) [c](#c) ![d](file:///d.png)", []),
    ],
)
def test_the_links_of_an_answer(text, links):
    assert links_in(text) == [FileLink(*each) for each in links]


def attached(discord, thread):
    files = (each for post in discord.posts_in(thread) for each in post["attachments"])
    return {each["filename"]: discord.files[each["id"]] for each in files}


async def test_pictures_and_new_documents_go_with_the_answer(discord, folder_and_agent, tmp_path):
    work, kiro = folder_and_agent
    (tmp_path / "outside.png").touch()
    before = "touch logo.png old.pdf index.html hidden.png; git add index.html; git commit -qm Page"
    shell(work, f"{before}; printf 'out/\\nhidden.png\\n' >> .gitignore")
    made = f"mkdir out; echo {TOKEN} | tee out/report.html index.html cart.py .env.png > /dev/null"
    links = ["![](logo.png)", "![](hidden.png)", "![](link.png)", "![](.env.png)", "![](gone.png)"]
    links += [f"[a]({each})" for each in ("old.pdf", "index.html", "cart.py", "out/report.html")]
    answer = kiro.script(" ".join(links))
    link = f"ln -s {tmp_path}/outside.png link.png"
    thread = await discord.converse(f"[[sh {made}; {link}]] {answer}", by=OWNER)
    assert attached(discord, thread) == {"logo.png": b"", "report.html": b"[secret]\n"}


async def test_at_most_four_go_from_a_folder_that_is_no_repository(bot, discord, kiro):
    shell(bot.work, "for n in 1 2 3 4 5; do echo $n > $n.png; done")
    await bot.start()
    thread = await discord.converse(kiro.script("".join(f"![](./{n}.png) " for n in "112345")))
    assert list(attached(discord, thread)) == ["1.png", "2.png", "3.png", "4.png"]
