"""The words for a ship."""

from collections.abc import Sequence
from dataclasses import replace

from kirocord.chat import replies
from kirocord.chat.actions import Action
from kirocord.chat.features.checks import wording as check_words
from kirocord.chat.ports import Button, Reply, Style
from kirocord.entities import Person
from kirocord.markup import block, code, count, dotted, last_lines, name, plain
from kirocord.workspace.base import CheckResult, MergeConflictError
from kirocord.workspace.shipments import Shipment

CONFIRM = Action("ship-now")
RESOLVE = Action("resolve")
NOTHING_TO_SHIP = Reply("nothing to ship.")
BROKEN_OFF = Reply("cannot ship: it was broken off, and nothing was pushed. Ship again.")


def confirmation(base: str, last_turn: str) -> Reply:
    """Asks once more before the base is moved."""
    button = Button(f"Ship to {base}", CONFIRM.on(last_turn), Style.SUGGESTED)
    text = f"This puts the thread's work straight on {code(base)}, with no pull request."
    return Reply(text, buttons=(button,), is_private=True)


def under_way(by: Person) -> Reply:
    """Stands until the result comes."""
    return Reply(f"🚢 shipping, as {name(by)} asked…", is_interim=True)


def shipped(shipment: Shipment, by: Person) -> Reply:
    """Where the work is, how large it is, and the links to it."""
    target = shipment.target
    size = f"{count(shipment.count, 'file')}, +{shipment.added} −{shipment.removed}"
    facts = [code(shipment.commit[:7]), size]
    if shipment.is_checked:
        facts.append("check passed")
    lines = [f"🚢 **shipped** to {code(target.branch)} by {name(by)}", dotted(facts)]
    lines += [f"<{each}>" for each in shipment.links]
    if shipment.after_ship_failure:
        lines.append(f"⚠️ {code('after_ship')} {shipment.after_ship_failure}. Ship again to run it.")
        if printed := last_lines(shipment.after_ship_output):
            lines.append(block(printed))
    if target.remote:
        return Reply("\n".join(lines))
    where = "It is in the operator's repository. Nothing was pushed, as the base has no remote."
    return Reply("\n".join(lines), small_print=(where,))


def refused(error: Exception) -> Reply:
    """Why nothing has gone. A conflict can be handed to the agent."""
    reply = replace(replies.cannot("ship", "ship", error), is_private=False)
    if isinstance(error, MergeConflictError):
        return replace(reply, buttons=(Button("Resolve", RESOLVE, Style.SUGGESTED),))
    return reply


def check_failed(check: CheckResult, check_id: str) -> Reply:
    """For work that fails its check once the base is in it."""
    shown, files = check_words.end_and_rest(check.output, "check.txt")
    text = f"cannot ship: the check {check_words.OUTCOMES[check.outcome]}.\n{shown}".strip()
    return Reply(text, files=files, buttons=(check_words.fix_button(check_id),))


def resolve_request(paths: Sequence[str]) -> str:
    """What the agent is asked when somebody presses Resolve."""
    listed = block("\n".join(paths[:100]))
    return (
        f"A merge of the team's latest commits is under way, and these files conflict:\n{listed}\n"
        "Edit them so that both sides' work is kept and no conflict marker is left. If you keep "
        "one side of a file as it is, or delete the file, tell git with `git add` or `git rm`. "
        "Don't commit, abort or push: the next ship finishes the merge."
    )


def resolving(paths: Sequence[str], by: Person) -> Reply:
    """For a press of Resolve."""
    files = plain(paths[0]) if len(paths) == 1 else count(len(paths), "file")
    return Reply(f"🔧 {name(by)} asked the agent to mend the conflict in {files}. Then ship again.")
