"""The one reply for each outcome. A change is announced in the open; a refusal need not be."""

from typing import assert_never

from kirocord.chat import outcomes
from kirocord.chat.choices import wording as choices
from kirocord.chat.ports import Reply
from kirocord.entities import Person
from kirocord.markup import cause, code, count, name


def describe(outcome: outcomes.Outcome, asker: Person, prefix: str) -> Reply:
    """Put an outcome into words."""
    match outcome:
        case outcomes.Listed():
            return choices.listing(outcome)
        case outcomes.Switched():
            return Reply(choices.switched(outcome, asker))
        case outcomes.NotSwitched():
            return Reply(choices.not_switched(outcome))
        case outcomes.Cancelled():
            return _cancelled(outcome, asker)
        case outcomes.NotPassedOn(typed, instead):
            text = (
                f"{code(typed)} is not supported — send '{prefix}run' to list the agent's commands."
            )
            ours = f"{code(typed)} is not passed on to the agent. Use {code(prefix + instead)}."
            return Reply(ours if instead else text, is_private=True)
        case _:
            return Reply(_refusal(outcome, prefix), is_private=True)


def _refusal(
    outcome: outcomes.Refusal | outcomes.Ambiguous | outcomes.NotSaved | outcomes.Undecided,
    prefix: str,
) -> str:
    match outcome:
        case outcomes.Unknown():
            return choices.unknown(outcome, prefix)
        case outcomes.NothingOffered(setting):
            return choices.nothing_offered(setting)
        case outcomes.NotLoaded(why, default):
            starts_on = f" The default is {code(default)}." if default else ""
            return f"catalog not loaded yet: {cause(why)}.{starts_on}"
        case outcomes.NotAllowed(restricted):
            why = f"{code(restricted)} is restricted" if restricted else "only owners can do that"
            return f"not allowed: {why}."
        case outcomes.Ambiguous(sessions):
            return (
                f"ambiguous: {sessions} sessions in this channel fit, so nothing changed. "
                "Send it in the thread that you mean."
            )
        case outcomes.NeedsConversation():
            return "This channel has no session of its own. Use that command in a thread."
        case outcomes.NotConfigured(setting, gone):
            return choices.not_configured(setting, gone, prefix)
        case outcomes.NotUnderstood(why):
            return f"Not taken: {why}."
        case outcomes.Expired():
            return "expired: the agent no longer waits for that answer."
        case outcomes.NotSaved(why):
            return f"Nothing changed: {cause(why)}."
        case _:
            assert_never(outcome)


def _cancelled(outcome: outcomes.Cancelled, by: Person) -> Reply:
    if not (outcome.had_turn or outcome.dropped):
        return Reply("nothing to cancel.", is_private=True)
    text = f"cancelled by {name(by)}."
    if outcome.dropped:
        text += f" {count(outcome.dropped, 'queued message')} dropped."
    if outcome.still_queued:
        text += f" {count(outcome.still_queued, 'queued message')} will still run."
    if not outcome.is_lasting:
        text += (
            " ⚠️ This could not be saved yet. If the bot stops before its store recovers, "
            "the messages may still run."
        )
    return Reply(text)
