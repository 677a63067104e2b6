"""Has the caller started to block what the model flags? A blocked payment is never charged back, so its silence lies.

For each risk that the caller might block from, Page's CUSUM weighs that such events have stopped getting labels
against that they get them as predicted.
"""

import math

from streamwood.compiled import step
from streamwood.events.arrays import Record
from streamwood.events.labels.layout import RISK_BANDS, RISK_STEPS

_SHARE_THAT_COME = 0.5  # of the predicted labels, if nothing is blocked. It allows for an overconfident model
# Log-likelihood ratios. They are large, since labels come in clusters, such as the payments of one stolen card.
_SUSPICIOUS, _WORRYING, _MOST = 3.0, 8.0, 40.0
_CONVINCING = 24.0  # some 40 labels that were predicted, and did not come
_ONE_LABEL = -10.0
_PATIENCE = 4  # this share of the wait
_FLAGGED = RISK_STEPS // 10  # with less risk, a silence is no surprise


@step
def note_outcome(state: Record, number: int, risk: int, got_label: bool) -> None:
    """Of one more event whose wait is over."""
    own, scores, runs = _band(risk), state["silence_scores"], state["silent_runs"]
    if own < 0:
        return
    change = _ONE_LABEL if got_label else -math.log(1 - _SHARE_THAT_COME * risk / RISK_STEPS)
    for band in range(own + 1):
        scores[band] = min(max(scores[band] + change, 0.0), _MOST)
    runs[own] = 0.0 if got_label else runs[own] + change
    if got_label:
        state["last_labelled"][: own + 1].fill(number)
    state["blocked_from"], state["suspicion"] = 0, 0.0
    for band in range(len(RISK_BANDS) - 1, -1, -1):
        state["suspicion"] = max(state["suspicion"], scores[band])
        if scores[band] > _CONVINCING and runs[band] > _SUSPICIOUS:  # or the bands above would speak for it
            state["blocked_from"] = RISK_BANDS[band]


@step
def is_blocked(state: Record, risk: int) -> bool:
    return bool(0 < state["blocked_from"] <= risk)


@step
def patience(state: Record, wait: int, is_idle: bool) -> int:
    """For how long a surprising silence may hold up learning. While no event comes, only a real suspicion does."""
    if state["suspicion"] > (_WORRYING if is_idle else _SUSPICIOUS):
        return wait
    return 0 if is_idle else wait // _PATIENCE


@step
def may_be_blocked(state: Record, number: int, risk: int) -> bool:
    """Until a later event of as much risk has got a label, blocking may just have begun."""
    return bool(risk >= _FLAGGED and state["last_labelled"][_band(risk)] < number)


@step
def _band(risk: int) -> int:
    band = -1
    for start in RISK_BANDS:
        band += risk >= start
    return band
