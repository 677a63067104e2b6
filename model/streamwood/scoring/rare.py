"""A window that is as long as a rare class needs. At 0.5%, the latest 1,000 records hold only five positives."""

import numpy as np
from numpy.typing import NDArray

from streamwood.scoring.classification import ClassMarker, ClassTally

BLOCKS = 10  # the window moves on by a tenth at a time
LONGEST_BLOCK = 1_000  # steps; so a class that has stopped coming is forgotten in the end


class RareWindow:
    """The latest records: at least `records`, and enough to hold `rare` of the rarer class.

    It keeps tallies of consecutive blocks, and no marks, so its memory and the cost of reading it do not grow with
    its length. A block can end after each step of `records` records.
    """

    def __init__(self, marker: ClassMarker, records: int, rare: int) -> None:
        self._marker, self._step, self._rare = marker, records, rare
        self._closed: list[ClassTally] = []  # newest first
        self._open = marker.new_tally()

    def add(self, marks: NDArray[np.void]) -> None:
        while len(marks):
            room = self._step - self._open.records % self._step
            self._open.add(marks[:room])
            marks, (steps, beyond) = marks[room:], divmod(self._open.records, self._step)
            if not beyond and (self._open.rare_records() * BLOCKS >= self._rare or steps >= LONGEST_BLOCK):
                self._closed = self._enough([self._open, *self._closed[: BLOCKS - 1]])
                self._open = self._marker.new_tally()

    def tally(self) -> ClassTally:
        whole = self._marker.new_tally()
        for block in self._enough([self._open, *self._closed]):
            whole.absorb(block)
        return whole

    def _enough(self, newest_first: list[ClassTally]) -> list[ClassTally]:
        records = rare = 0
        for count, block in enumerate(newest_first, start=1):
            records, rare = records + block.records, rare + block.rare_records()
            if records >= self._step and rare >= self._rare:
                return newest_first[:count]
        return newest_first
