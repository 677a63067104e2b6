"""The numbers that steer learning, in the form that kernels take. The package's docstring says what they are for."""

import math
from typing import NamedTuple

from streamwood.members.chain import LOGITS, SUM, link_of
from streamwood.online.lateness import is_slow
from streamwood.settings import ModelSettings

DEFAULT_DEPTH = 24
MAX_DEPTH = 1_000
_SHORTEST_MEMORY, LONGEST_MEMORY = 2.5, 1_000  # records, of a leaf


class HoeffdingRules(NamedTuple):
    link: int
    seed: int  # this member's own
    max_depth: int
    grace_period: int
    bound_factor: float  # the Hoeffding bound on a correlation is sqrt(bound_factor / records)
    eager_trees: int  # a bit for each tree of the chain that splits on less evidence while it is small
    tie_threshold: float
    against_second_best: bool
    leaf_rate: float  # the share of a Newton step that each tree takes
    split_rate: float  # the share of its side's mean residual that a new leaf starts with
    damping: float  # curvature that every leaf has before its first record
    variance_prior: float  # squared error that no split can explain, so that a stray label or two causes none
    typical_curvature: float  # of one record
    most_forgetting: float  # one over the square of the fewest records that a leaf remembers
    out_of_bag: bool
    warning_level: float  # ln(1 / delta) of ADWIN's two tests
    drift_level: float


def rules_for(settings: ModelSettings, member: int, delay: int) -> HoeffdingRules:
    link, trees, classes = link_of(settings), settings.trees_of_member(member), settings.task == "classification"
    # A label says little, so two trees in five start early. The others keep their top splits for what really matters.
    eager = [tree for tree in range(trees) if classes and (member + tree) % 5 >= 3]
    # Members grow less jumpy in turn, so that they are not all replaced at once.
    drift_level = math.inf if settings.drift_signal == "off" else 11.5 + 1.25 * (member % 6)
    delta = settings.split_confidence or (0.03 if classes else 0.05)
    memory = min(delay, LONGEST_MEMORY) if is_slow(settings, member, delay) else _SHORTEST_MEMORY
    return HoeffdingRules(
        link=link,
        seed=(settings.seed * 1_000_003 + member) % 2**63,
        max_depth=min(settings.max_depth or DEFAULT_DEPTH, MAX_DEPTH),
        grace_period=settings.grace_period,
        bound_factor=round(-2 * math.log(delta), 9),  # rounded: libraries' last digits differ
        eager_trees=sum(1 << tree for tree in eager),
        tie_threshold=float(settings.tie_threshold),
        against_second_best=settings.split_rule == "second_best",
        leaf_rate=min(1.0, 1.75 / trees),
        split_rate=min(1.0, 1.4 / trees),
        damping={SUM: 0.4, LOGITS: 0.2}.get(link, 0.5),
        variance_prior=0.5 if classes else 0.0,
        typical_curvature=0.2 if link == LOGITS else 1.0,
        most_forgetting=1 / memory**2,
        out_of_bag=settings.drift_signal == "out_of_bag",
        warning_level=drift_level - 5.0,
        drift_level=drift_level,
    )
