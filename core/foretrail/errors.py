"""Errors whose message is meant for the user."""


class ForetrailError(Exception):
    """Something that the user can put right. The message names the cause."""


class InputError(ForetrailError, ValueError):
    """An event, file, setting or question that cannot be used."""


class EventError(InputError):
    """A bad event in a batch. Lines count from 1; in a JSON array, a line is an element."""

    def __init__(self, problem: str, *, line: int | None = None, field: str | None = None) -> None:
        place = ", ".join(filter(None, [f"line {line}" if line else "", f"field '{field}'" if field else ""]))
        super().__init__(f"{place}: {problem}" if place else problem)
        self.line, self.field = line, field


class StorageError(ForetrailError):
    """Stored data that cannot be read or written."""
