"""What the linear models read: the words of a text, and an event's entities in their context."""

from collections.abc import Mapping, Sequence

import numpy as np

from streamwood.durations import DAY, HOUR
from streamwood.events.arrays import Keys, Numbers, Reals, Records
from streamwood.events.finding.histories import listed, plain_keys
from streamwood.events.finding.linear import NO_TOKENS, Tokens
from streamwood.events.finding.waiting_keys import Listed
from streamwood.events.keyed.series import SPREAD, hashed, paired
from streamwood.events.times import NO_TIME
from streamwood.records.keys import NO_KEY

MOST_WORDS = 256  # of one field of an event
_MOST_CATEGORIES = 8  # of an event, in its context
_MOST_CROSSED = 4  # entities, the first that are named
_PART_OF_DAY = 4 * HOUR
_WORD_PRIOR, _ENTITY_PRIOR, _CROSS_PRIOR = 4.0, 8.0, 64.0


def listed_words(events: Numbers, words: Records) -> Listed:
    """From a row of hashes for each of `events`, which may repeat. Each word counts once for its event."""
    rows, places = words.nonzero()
    both = np.unique(events[rows].astype(np.uint64) << np.uint64(32) | words[rows, places])
    rows = (both >> np.uint64(32)).astype(np.int64)
    kept = np.arange(len(rows)) - rows.searchsorted(rows) < MOST_WORDS
    return Listed(rows[kept], (both[kept] & np.uint64(0xFFFFFFFF)) * SPREAD)


def word_tokens(words: Listed | None) -> Tokens:
    """A long text weighs no more than a short one."""
    if words is None:
        return NO_TOKENS
    return Tokens(*words, 1 / np.sqrt(np.bincount(words.rows)[words.rows]), np.full(len(words.rows), _WORD_PRIOR))


def context_of(times: Numbers, categories: Mapping[str, Reals]) -> Listed:
    """Each event's weekday, its part of the day, and its first few categories."""
    names = sorted(categories)
    codes = np.array([times // DAY % 7, times % DAY // _PART_OF_DAY, *(categories[name] for name in names)], np.float64)
    held = (codes == codes).T
    held[times == NO_TIME, :2] = False
    if len(names) > _MOST_CATEGORIES:
        held &= held.cumsum(axis=1) <= 2 + _MOST_CATEGORIES
    rows, places = held.nonzero()
    fields = np.array([hashed(name) for name in (" weekday", " part of day", *names)])
    return Listed(rows, codes[places, rows].astype(np.uint64) * SPREAD ^ fields[places])


def entity_tokens(entities: Sequence[str], keys: Keys, context: Listed | None) -> Tokens:
    """Of the events that have a context: the entities first; then pairs; then the context, alone and crossed."""
    if context is None:
        return NO_TOKENS
    known = np.bincount(context.rows, minlength=len(keys))[:, np.newaxis] > 0
    plain = plain_keys(entities, np.where(known, keys, np.uint64(NO_KEY)))
    crossed = (listed(paired(own[context.rows], context.keys), context.rows) for own in keys.T[:_MOST_CROSSED])
    rows, tokens = map(np.concatenate, zip(*plain.values(), context, *crossed, strict=True))
    priors = np.full(len(rows), _CROSS_PRIOR)
    priors[: sum(len(plain[name].rows) for name in entities)] = _ENTITY_PRIOR
    return Tokens(rows, tokens, np.ones(len(rows)), priors)
