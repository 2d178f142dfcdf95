"""The words for a check's result."""

from kirocord.chat.actions import Action
from kirocord.chat.ports import Button, File, Reply, Style
from kirocord.entities import Person
from kirocord.markup import block, code, dotted, duration, last_lines, name, plain
from kirocord.workspace.base import CheckOutcome, CheckResult

FIX = Action("fix")
FIX_REQUEST = "The project's check fails on these files. Find the cause, and mend it."

OUTCOMES = {
    CheckOutcome.PASSED: "passed",
    CheckOutcome.FAILED: "failed",
    CheckOutcome.TIMED_OUT: "timed out",
}

_SHOWN_LINES = 8


def result(check: CheckResult, check_id: str, *, failed_before: bool) -> Reply:
    """One line for a pass. A failure adds the end of the output, and attaches a long one."""
    if check.has_passed:
        last_line = plain(last_lines(check.output, 1), 160)
        return Reply(dotted(["✅ **check passed**", duration(check.seconds), last_line]))
    facts = ["❌ **check failed**"]
    if check.outcome is CheckOutcome.TIMED_OUT:
        facts.append(f"timed out after {duration(check.seconds)}")
    else:
        facts.append(duration(check.seconds))
    if failed_before:
        facts.append("it failed before this turn too")
    shown, files = end_and_rest(check.output, "check.txt")
    text = "\n".join(filter(None, [dotted(facts), shown]))
    return Reply(text, files=files, buttons=(fix_button(check_id),))


def fix_button(check_id: str) -> Button:
    """The button that has the agent mend a failure."""
    return Button("Fix", FIX.on(check_id), Style.SUGGESTED)


def end_and_rest(output: str, file_name: str) -> tuple[str, tuple[File, ...]]:
    """The end of a program's output as a block, and the whole as a file if there is more."""
    end = last_lines(output, _SHOWN_LINES)
    if not end:
        return "", ()
    if last_lines(output, _SHOWN_LINES + 1, 2 * len(end)) == end:
        return block(end), ()
    return block(end), (File(file_name, output.encode(errors="replace")),)


def no_check(project: str) -> Reply:
    """Says how to set one."""
    example = code('check = "pytest -q"')
    table = code(f"[projects.{project}]")
    text = f"This project has no check. An operator can set one, such as {example} in {table}"
    return Reply(f"{text} of the {code('kirocord.toml')} where the agent runs.", is_private=True)


def checking(by: Person) -> Reply:
    """For a check that somebody has asked for."""
    return Reply(f"running the check, as {name(by)} asked.")


def fixing(by: Person) -> Reply:
    """For a press of Fix."""
    return Reply(f"🔧 {name(by)} asked the agent to mend the failed check.")


def escalating(model: str) -> Reply:
    """For a turn that starts by itself."""
    return Reply(f"🔧 escalating to {code(model)} for one turn, to mend the failed check.")
