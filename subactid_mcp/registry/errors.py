from collections.abc import Iterable
from itertools import islice

_MAX_PROBLEMS = 10
_MAX_PROBLEM_LENGTH = 300


class ToolError(Exception):
    """A failure whose text the agent should read. No other exception's text reaches it."""


class InvalidArguments(ToolError):
    """Takes each problem as the path to a value, and what is wrong with it."""

    def __init__(self, problems: Iterable[tuple[Iterable[object], str]]) -> None:
        lines = [
            f"{'.'.join(map(str, path)) or 'arguments'}: {problem}"[:_MAX_PROBLEM_LENGTH]
            for path, problem in islice(problems, _MAX_PROBLEMS)
        ]
        super().__init__("\n".join(["Invalid arguments.", *lines]))


class UnusableHandler(Exception):
    """Raised while a handler is being registered, with the reason why it cannot be."""
