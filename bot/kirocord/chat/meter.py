"""What is worth counting. No argument names a person or a thread, or holds chat text."""


class Meter:
    """Counts nothing, for a bot that serves no metrics."""

    def turn_ended(self, model: str, result: str) -> None:
        return

    def switch_ended(self, setting: str, status: str) -> None:
        return

    def first_text(self, seconds: float) -> None:
        return

    def spent(self, model: str, amount: float) -> None:
        return

    def rate_limited(self) -> None:
        return
