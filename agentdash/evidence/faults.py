"""What verification raises."""


class Fault(Exception):
    """The record is not sound. `number` is the first event in doubt, where one can be named."""

    def __init__(self, message: str, number: int | None = None) -> None:
        super().__init__(message)
        self.number = number
