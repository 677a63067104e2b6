"""How `model_memory_mb` is shared out. Sizes are logical bytes: those of the array entries in use."""

from bisect import bisect_left
from typing import NamedTuple

from streamwood.boosted.boosting import MOST_NODES
from streamwood.errors import SettingsError
from streamwood.members.intervals import REMEMBERED
from streamwood.members.stacking import LONGEST_TRACK
from streamwood.members.track import NOTES
from streamwood.online.adwin import WINDOW
from streamwood.online.growth import BINS, CANDIDATE, SLOT, lanes_for
from streamwood.records.limits import MAX_CLASSES
from streamwood.settings import ModelSettings
from streamwood.trees.layout import NODE

MEBIBYTE = 1 << 20
SPARE_SHARE = 0.2  # of a member's bytes, set aside for the replacement that it grows after a warning
_FEWEST_NODES = 7
_KEPT_BY_PRUNING = 0.8  # of the room, so that a full tree is not pruned at every split
_OVERHEAD = 1024  # per member: counters, calibration, the overall drift window, and names in the stored form
_TREE_OVERHEAD = 64
_SMALLEST_TREE = 8 * 1024  # bytes of the budget per tree
_BLENDING_TREE = 32 * 1024  # with less than this for each tree, the Hoeffding trees get all of it
_REFIT_SHARE = 0.35
_LENT = 4  # a member gives a quarter of its share to the sample, where wide rows make better use of it
_TRACKS = 24  # that would fill a member's share


class Room(NamedTuple):
    """What each tree of a chain may hold."""

    nodes: int
    slots: int
    features_per_leaf: int  # the width of each slot
    lookups: tuple[int, ...] = ()  # the columns that should have a lookup tree
    max_depth: int = 0  # of one

    def nodes_kept(self, nodes: int) -> int:
        """The most that a tree of this size may keep, if it is to have space for one more split."""
        return nodes if nodes + 2 <= self.nodes else min(int(_KEPT_BY_PRUNING * self.nodes), self.nodes - 2)


class Budget:
    def __init__(self, settings: ModelSettings, delay: int = 0) -> None:
        self.total = int(settings.model_memory_mb * MEBIBYTE)
        names = max(self.total // 16, min(self.total // 5, 256 * 1024))
        self.vocabulary, self.classes = names * 3 // 4, names // 8  # the rest is for settings and notes
        self.notations = names // 32  # among those notes
        self.refit = int(_REFIT_SHARE * self.total) if refits(settings) else 0  # the first member's
        self.member = (self.total - names - self.refit) // settings.members
        # Judging at half the delay does as well as at all of it, and a track then spans twice as many copies.
        self.delay = delay // 2 if _can_blend(settings) else 0
        self._track = min(self.member, self.refit or self.member) // _TRACKS if self.refit or self.delay else 0
        self._one_fit, lent = self.refit // 6, self.member // _LENT if self.refit else 0
        self.refit, self.member = self.refit + lent * settings.members, self.member - lent
        self._fixed = _OVERHEAD + (8 * REMEMBERED if settings.task == "regression" else 0)
        self._trees = settings.trees_of_member(0)
        self.max_classes = self._max_classes()
        if self.total < 64 * 1024 or not self._fits(3 if settings.task == "classification" else 1):
            needed = (2 * _SMALLEST_TREE * settings.trees + 2 * self._fixed * settings.members) / MEBIBYTE + 0.1
            raise SettingsError(
                f"model_memory_mb = {settings.model_memory_mb:g} is too little for {settings.trees} trees to learn "
                f"anything. Raise it to {needed:.1f} or more, or ask for fewer trees."
            )

    def fixed_bytes(self, outputs: int) -> int:
        """A member's bytes outside its nodes and slots."""
        return self._fixed + outputs * (WINDOW.itemsize + 16) + 2 * self._trees * _TREE_OVERHEAD

    def track_length(self, outputs: int) -> int:
        """Records in each voter's track; 0 if there is nothing to blend."""
        return min(LONGEST_TRACK, max(self._track // (4 * (outputs + NOTES)), bool(self._track)))

    def refitted_trees(self, outputs: int) -> int:
        """Bytes for one fit. Under a delay the fit before it is kept as well."""
        return min(self._one_fit, MOST_NODES * (NODE.itemsize + 8 * outputs))

    def sample(self, outputs: int) -> int:
        return self.refit - 2 * (self.refitted_trees(outputs) + self._track)

    def features_per_leaf(self, wanted: int, outputs: int) -> int:
        """As many as wanted, if a replacement tree has room for one slot that wide."""
        per_feature = slot_bytes(1, outputs) - SLOT.itemsize
        return max(1, min(wanted, (self._tree_bytes(outputs, spare=True) // 2 - SLOT.itemsize) // per_feature))

    def room(self, outputs: int, features_per_leaf: int, spare: bool) -> Room:
        """Half for nodes and half for slots."""
        half = self._tree_bytes(outputs, spare) // 2
        copied = NODE.itemsize + 8 * outputs if self.delay and not spare else 0
        nodes, slots = half // (node_bytes(outputs) + copied), half // slot_bytes(features_per_leaf, outputs)
        return Room(max(_FEWEST_NODES, nodes), max(1, slots), features_per_leaf)

    def _tree_bytes(self, outputs: int, spare: bool) -> int:
        share = SPARE_SHARE if spare else 1 - SPARE_SHARE
        return int((self.member - self.fixed_bytes(outputs) - self._track) * share) // self._trees

    def _fits(self, outputs: int) -> bool:
        return self._tree_bytes(outputs, spare=True) // 2 >= max(
            _FEWEST_NODES * node_bytes(outputs), slot_bytes(1, outputs)
        )

    def _max_classes(self) -> int:
        return bisect_left(range(1, MAX_CLASSES + 1), True, key=lambda outputs: not self._fits(outputs))


def refits(settings: ModelSettings) -> bool:
    return settings.refit and _can_blend(settings)


def _can_blend(settings: ModelSettings) -> bool:
    roomy = settings.model_memory_mb * MEBIBYTE >= max(MEBIBYTE, _BLENDING_TREE * settings.trees)
    return settings.ensemble == "boosting" and roomy


def node_bytes(outputs: int) -> int:
    return NODE.itemsize + 4 + outputs * (8 + 2 * 4)  # with `unrouted`, values and steps


def slot_bytes(features_per_leaf: int, outputs: int) -> int:
    return SLOT.itemsize + features_per_leaf * (CANDIDATE.itemsize + BINS * lanes_for(outputs) * 4)
