"""What verification raises."""


class Fault(Exception):
    """The record is not sound. `number` is the first event in doubt, where one can be named."""

    def __init__(self, message: str, number: int | None = None) -> None:
        # It quotes text from a record that is in doubt, and goes to terminals, logs and a column.
        super().__init__("".join(c if c.isprintable() else "\ufffd" for c in message))
        self.number = number
