"""Has the caller started to block what the model flags? A blocked payment is never charged back, so its silence lies.

Each band of predicted risk keeps a bounded log-likelihood ratio, as in Page's CUSUM: that its events have stopped
getting labels, against that they get them as predicted. The bands from some risk up are blocked if their sum says so.
"""

import math

from streamwood.compiled import step
from streamwood.events.arrays import Record
from streamwood.events.labels.layout import RISK_BANDS, RISK_STEPS

# The two hypotheses, as shares of the predicted labels that come. The second allows for an overconfident model.
_IF_BLOCKED, _IF_NOT = 0.05, 0.5
_LEAST_SCORE, _MOST_SCORE = -3.0, 12.0  # bounded, so that a change either way shows soon
_CONVINCING = 8.0  # about 15 labels in a row that were predicted, and did not come
_SUSPICIOUS = 1.0
_FLAGGED = RISK_STEPS // 10  # with less risk, a silence is no surprise


@step
def note_outcome(state: Record, number: int, risk: int, got_label: bool) -> None:
    """Of one more event whose wait is over."""
    band, chance, scores = _band(risk), risk / RISK_STEPS, state["silence_scores"]
    if band < 0:
        return
    if got_label:
        state["last_labelled"][: band + 1].fill(number)
    ratio = _IF_BLOCKED / _IF_NOT if got_label else (1 - _IF_BLOCKED * chance) / (1 - _IF_NOT * chance)
    scores[band] = min(max(scores[band] + math.log(ratio), _LEAST_SCORE), _MOST_SCORE)
    total, best, start = 0.0, 0.0, 0
    for band in range(len(RISK_BANDS) - 1, -1, -1):
        total += scores[band]
        if total > best:
            best, start = total, RISK_BANDS[band]
    state["blocked_from"], state["suspects_blocking"] = start if best > _CONVINCING else 0, best > _SUSPICIOUS


@step
def is_blocked(state: Record, risk: int) -> bool:
    return bool(0 < state["blocked_from"] <= risk)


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
