"""The features that an event is served with: those of the feature store, and those that the finder has chosen."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from streamwood.events.arrays import Events, Keys, Numbers, Records, Updates
from streamwood.events.decoder import SourceDecoder
from streamwood.events.erased import Done, Erased
from streamwood.events.features import store
from streamwood.events.features.layout import Sums
from streamwood.events.features.loop import NEW, EventRows
from streamwood.events.features.plan import LAST_LABEL, Plan, feature_names
from streamwood.events.finding.finder import Finder, MoreRows, TakenEvents
from streamwood.events.finding.gathering import Gathered
from streamwood.events.finding.histories import pairs_of
from streamwood.events.sources.source import SourceStore
from streamwood.records.columns import Columns, Values
from streamwood.records.keys import NO_KEY
from streamwood.records.pseudonyms import Erasure
from streamwood.records.selection import OVERALL_FIELD
from streamwood.storage.formats import Body


class Serving:
    """A join of format 2 goes on without a finder, until it is given a further entity or a source."""

    def __init__(
        self,
        decoder: SourceDecoder,
        entities: store.StoredFeatures,
        finder: Body | None,
        default: float,
        erased: Erased,
    ) -> None:
        self.erased = erased
        self._decoder, self._classifies = decoder, decoder.settings.task == "classification"
        self.store = store.FeatureStore(entities, self._classifies, 2 * decoder.slack, self._most_bytes)
        self._finder = None if finder is None else Finder(decoder, finder, self.store)
        self._named_plan: object = None
        self._places: dict[str, tuple[int, int]] = {}
        if np.isfinite(default):
            self.store.rate_class(default, inverted=True)

    def follow(self, decoder: SourceDecoder, has_new_entities: bool) -> None:
        self._decoder = decoder
        if self._finder is not None:
            self._finder.follow(decoder)
            if has_new_entities:
                self._finder.make_room()
        elif has_new_entities or decoder.settings.sources:
            self._finder = Finder(decoder, None, self.store)
        else:
            self.store.limit(self._most_bytes)
        self.store.widen(len(decoder.settings.entities))

    def follow_delay(self, usual_delay: int) -> None:
        if self.store.plan.provisional and usual_delay and self._decoder.settings.entities:
            self.store.follow(Plan.for_labels(self._decoder.settings.wait_ms, usual_delay))

    def stored(self, keep_records: bool) -> tuple[store.StoredFeatures, Body | None]:
        return self.store.stored(), self._finder.stored(keep_records) if self._finder else None

    # Events and labels

    def gather(
        self, columns: Columns, events: Events, moments: Numbers, more: MoreRows
    ) -> Iterator[tuple[slice, Gathered]]:
        """Each part is taken, and then tidied up after, before the next is asked for."""
        if self._finder is None:
            yield from [(slice(0, columns.size), Gathered.nothing(events.entity_keys))] if columns.size else ()
            return
        for rows, arrays in self._finder.parts(columns, moments, more):
            part = columns.between(rows.start, rows.stop)
            yield rows, self._finder.gather(part, arrays, events.of_rows(rows), moments[rows])

    def take(
        self, asked: EventRows, found: Gathered, updates: Updates, numbers: Numbers, next_number: int
    ) -> dict[str, Values]:
        updates = self.erased.muted(updates)
        own = self._named(self.store.take(asked, self._with_rated_class(updates)), asked.entity_keys)
        if self._finder is None:
            return own
        stretch = TakenEvents(asked.moments, asked.roles == NEW, numbers, next_number, own)
        return own | self._finder.take(found, stretch, updates, self._covered)

    def hear(self, updates: Updates, next_number: int) -> None:
        """While no event comes."""
        self.store.hear(self._with_rated_class(updates := self.erased.muted(updates)))
        if self._finder is not None:
            self._finder.hear(updates, next_number)

    def advance(self, moment: int, more: MoreRows) -> None:
        """While no event comes."""
        if self._finder is not None:
            self._finder.advance(moment, more)

    def tidy(self, first_number: int) -> None:
        if self._finder is not None:
            self._finder.tidy(first_number)

    def peek(self, columns: Columns, events: Events, asked: EventRows) -> dict[str, Values]:
        if self._finder is None:
            return self._named(self.store.read(asked), asked.entity_keys)
        keys, parts = asked.entity_keys.copy(), []
        for rows, found in self._look(self._finder, columns, events, asked.moments):
            keys[rows] = found.entity_keys
            parts.append((rows, self._finder.peek(found, asked.moments[rows], self._covered)))
        return self._named(self.store.read(asked._replace(entity_keys=keys)), keys) | _end_to_end(parts, columns.size)

    def revise(self, learned: Columns, events: Events, changes: Records) -> None:
        """There is a change for each of these events, with neither label if it is to be passed over."""
        whole = [(slice(None), Gathered.nothing(events.entity_keys))]
        finder, moments = self._finder, changes["event_time"].copy()
        for rows, found in whole if finder is None else self._look(finder, learned, events, moments):
            own = changes[rows].copy()
            held = ~np.isnan(own["old"]) | ~np.isnan(own["new"])
            forgotten = self.erased.had(found.entity_keys, own["event_time"][:, np.newaxis])
            keys = np.where(forgotten, np.uint64(NO_KEY), found.entity_keys)
            self.store.hear(updates := Updates(own[held], keys[held]))
            own[held] = updates.changes
            if finder is not None:
                finder.revise(found, Updates(own, keys), self.erased)

    def forget(self, erasures: Sequence[Erasure], next_number: int, moment: int) -> None:
        time = max([moment, *(source.about.latest for source in self.sources.values())])
        new = Erased([Done(erasure, next_number, time) for erasure in erasures])
        self.store.forget(new.entity_keys)
        if self._finder is not None:
            self._finder.forget(new)
        self.erased = self.erased.and_also(new.done)

    # Looking

    @property
    def sources(self) -> Mapping[str, SourceStore[Any]]:
        return self._finder.sources if self._finder else {}

    @property
    def names(self) -> dict[str, None]:
        in_arrays = self._in_arrays
        own = (name for name, (entity, _) in self._entity_features.items() if entity not in in_arrays)
        return dict.fromkeys((*own, *(self._finder.served if self._finder else ())))

    def origin_of(self, feature: str) -> str | None:
        settings = self._decoder.settings
        entities = (*settings.entities, *pairs_of(settings.entities), OVERALL_FIELD) if settings.entities else ()
        origins = (*entities, *settings.sources, *(self._finder.origins if self._finder else ()))
        return max(
            (origin for origin in origins if feature.startswith((f"{origin}.", f"{origin}+"))), key=len, default=None
        )

    @property
    def size_bytes(self) -> int:
        return self.store.size_bytes + (self._finder.size_bytes if self._finder else 0)

    def labels_held(self) -> Sums:
        return np.append(self.store.labels_held(), self._finder.classes if self._finder else [])

    @staticmethod
    def _look(finder: Finder, columns: Columns, events: Events, moments: Numbers) -> Iterator[tuple[slice, Gathered]]:
        for rows, arrays in finder.parts(columns, None):
            yield rows, finder.look(columns.between(rows.start, rows.stop), arrays, events.of_rows(rows), moments[rows])

    @property
    def _most_bytes(self) -> int:
        """With no finder, the entities have all the room."""
        return int(self._decoder.settings.entity_memory_mb * 2**20)

    @property
    def _in_arrays(self) -> list[int]:
        """The places of those entities. The feature store knows nothing of them."""
        names = self._finder.in_arrays if self._finder else ()
        return [place for place, name in enumerate(self._decoder.settings.entities) if name in names]

    @property
    def _covered(self) -> range:
        lives = self.store.plan.half_lives
        return range(lives[0] // 2, 2 * lives[-1])

    @property
    def _entity_features(self) -> dict[str, tuple[int, int]]:
        settings, amounts = self._decoder.settings, tuple(self._decoder.known.amounts)
        if (plan := (self.store.plan, amounts, settings.entities)) != self._named_plan:
            self._named_plan, self._places = plan, feature_names(settings, self.store.plan, amounts)
        return self._places

    def _with_rated_class(self, updates: Updates) -> Updates:
        """Without a default label, rates are about the first class that comes, unless that means no."""
        if self._classifies and len(updates.changes) and np.isnan(self.store.state["reference"]):
            first = float(updates.changes["new"][0])
            self.store.rate_class(first, self._decoder.means_no(first))
        return updates

    def _named(self, features: Sums, keys: Keys) -> dict[str, Values]:
        absent = [place for place in self._in_arrays if not keys[:, place].any()]
        by_feature, found = features.transpose(1, 2, 0).copy(), dict[str, Values]()
        for name, (entity, place) in self._entity_features.items():
            if entity in absent:
                continue
            found[name] = by_feature[entity, place]
            if place == LAST_LABEL and self._classifies:
                classes = map(self._decoder.known.classes.get, by_feature[entity, place].tolist())
                found[name] = [known and known[0] for known in classes]
        return found


def _end_to_end(parts: list[tuple[slice, dict[str, Values]]], size: int) -> dict[str, Values]:
    if len(parts) == 1:
        return parts[0][1]
    whole: dict[str, Any] = {}
    for rows, features in parts:
        for name, values in features.items():
            blank = np.full(size, np.nan) if isinstance(values, np.ndarray) else [None] * size
            whole.setdefault(name, blank)[rows] = values
    return whole
