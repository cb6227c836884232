"""Which positions of a served model have been edited, so that what was worked out earlier can be checked."""

import threading
from collections.abc import Iterable
from itertools import takewhile

UNKNOWN = -1  # the position of an item that the model has not heard of yet. Any edit may have brought it


class EditLog:
    """Read `count` before working something out. Edits are logged once they have been made."""

    def __init__(self) -> None:
        self.count = 0
        self.widened = 0  # the count after the last edit that may have brought an item into a plain list
        self._last: dict[int, int] = {}  # the count after each position's last edit, in rising order
        self._lock = threading.Lock()

    def record(self, positions: Iterable[int], widens: bool) -> None:
        count = self.count + 1
        with self._lock:
            for position in positions:
                self._last.pop(position, None)
                self._last[position] = count
            self.widened = count if widens else self.widened
            self.count = count

    def spares(self, positions: Iterable[int], since: int) -> bool:
        """Whether none of them has been edited since that count."""
        if since == self.count:
            return True
        with self._lock:
            return not any(position == UNKNOWN or self._last.get(position, 0) > since for position in positions)

    def edited(self, since: int) -> list[int]:
        with self._lock:
            return [position for position, _ in takewhile(lambda edit: edit[1] > since, reversed(self._last.items()))]
