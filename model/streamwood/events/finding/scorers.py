"""The linear models of a join: one for the words of each text, and one for the entities together."""

from collections.abc import Mapping, Sequence

import numpy as np

from streamwood.events.arrays import Keys
from streamwood.events.finding.linear import LinearModel, LinearScores, Tokens
from streamwood.events.finding.targets import Heard
from streamwood.events.finding.tokens import entity_tokens, word_tokens
from streamwood.events.finding.waiting_keys import Listed
from streamwood.events.keyed.offers import FIRST, Offer, Offers
from streamwood.events.keyed.series import pairs_with
from streamwood.events.memory import EFFECTS, MOST_TEXTS, TEXT, Claim
from streamwood.records.keys import NO_KEY
from streamwood.records.selection import OVERALL_FIELD
from streamwood.storage.formats import Body

CONTEXT = f"{OVERALL_FIELD}.score"  # among the texts, this is the entities' context. It names their model's score too

Means = dict[str, list[tuple[float, float]]]  # see `LinearModel`
Texts = Mapping[str, Listed]


class Scorers:
    def __init__(self, means: Means, stored: Body) -> None:
        self._means = means
        self.models = {name: LinearModel(own, stored[name]) for name, own in means.items()}

    def stored(self) -> Body:
        return {name: self.models[name].slots.stored() for name in sorted(self.models)}

    def follow(self, entities: Sequence[str]) -> None:
        self._entities = entities

    @property
    def claims(self) -> dict[str, Claim]:
        weights = {name: EFFECTS if name == CONTEXT else TEXT for name in self.models}
        return {f"model {name}": Claim(model.slots, weights[name]) for name, model in self.models.items()}

    def admit(self, texts: Texts) -> Texts:
        """Those that have a model, or for which there is room."""
        new = [
            (name != CONTEXT, own.rows[0], name)
            for name, own in texts.items()
            if len(own.rows) and name not in self.models
        ]
        for *_, name in sorted(new)[: MOST_TEXTS - len(self.models)]:
            self.models[name] = LinearModel(self._means.setdefault(name, []), None)
        return {name: own for name, own in texts.items() if name in self.models}

    def take(self, texts: Texts, keys: Keys, told: Texts, heard: Heard, targets: list[str]) -> Offers:
        offers = Offers()
        for name, model in self.models.items():
            asked, learned = self._tokens(name, texts, keys), self._tokens(name, told, heard.entity_keys)
            offers |= self._offers(name, asked, keys, model.take(asked, len(keys), learned, heard), targets)
        return offers

    def peek(self, texts: Texts, keys: Keys, targets: list[str]) -> Offers:
        offers = Offers()
        for name, model in self.models.items():
            offers |= self._offers(
                name, asked := self._tokens(name, texts, keys), keys, model.peek(asked, len(keys)), targets
            )
        return offers

    def forget(self, keys: Keys) -> None:
        """These entities' weights: alone, in pairs and in a context."""
        if model := self.models.get(CONTEXT):
            held = model.slots.keys
            model.slots.remove((np.isin(held, keys) | pairs_with(held, keys)).nonzero()[0])

    def _tokens(self, name: str, texts: Texts, keys: Keys) -> Tokens:
        return entity_tokens(self._entities, keys, texts.get(name)) if name == CONTEXT else word_tokens(texts.get(name))

    def _offers(self, name: str, asked: Tokens, keys: Keys, scores: LinearScores, targets: list[str]) -> Offers:
        origin, _, ending = name.rpartition(".")
        names = [name, *(f"{origin}.{target}_{ending}" for target in targets[1:])]
        offers = {own: Offer(values, FIRST) for own, values in zip(names, scores.totals.T, strict=True)}
        if name == CONTEXT:
            start, known = 0, np.bincount(asked.rows, minlength=len(keys)) > 0
            for entity, own in zip(self._entities, keys.T, strict=True):
                rows, values = (known & (own != NO_KEY)).nonzero()[0], np.full(len(keys), np.nan)
                values[rows] = scores.weights[start : (start := start + len(rows))]
                offers[f"{entity}.{targets[0]}_effect"] = Offer(values, FIRST)
        return offers
