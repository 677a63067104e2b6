"""Was the label feed whole throughout an event's wait? Only then is silence a label.

The evidence is the labels that found their events: one that is dated after the wait has come, and no silence between
them is too long for their pace. It goes by the labels' own times, so a feed that is only behind loses nothing.
"""

import math

from streamwood.compiled import as_int, step, subroutine
from streamwood.durations import DAY, SECOND
from streamwood.events.arrays import Record
from streamwood.events.event_time import FEW
from streamwood.events.labels.layout import GONE, SILENCES, JoinConfig, Tables, Waiting
from streamwood.events.labels.rows import first_from, row_at
from streamwood.events.times import NO_TIME

UNDECIDED, WHOLE, OUTAGE = range(3)

_PACE_LABELS = 256  # the latest, whose gaps make the pace
_LEAST_GAPS = 3  # before there is a pace
_TOO_LONG = 12  # usual gaps. By chance, one gap in 160,000 is that long
# A silence is the feed's rhythm, such as a night, if so many others of this share of its length lie within so many
# of its lengths, or so many waits.
_RHYTHM_OTHERS, _ALIKE, _RHYTHM_LENGTHS, _RHYTHM_WAITS = 3, 0.4, 32, 4
_DISORDER_MARGIN = 2  # times the most that has been seen
_MANY_LABELS = 100  # enough to tell their delays
_DELAY_PATIENCE = 12  # the usual delay is settled within this share of the wait


@subroutine
def note_label(tables: Tables, config: JoinConfig, earliest: int, time: int, delay: int) -> None:
    """An event's first label, which was in time."""
    feed = tables.feed[0]
    if not feed["labels"]:
        feed["first"], feed["reached"], feed["latest"], feed["shortest_delay"] = earliest, earliest, time, delay
    else:
        if earliest - feed["latest"] > config.slack * _ALIKE or (feed["broken"] and earliest > feed["latest"]):
            _remember(tables, feed["latest"], earliest)
        gap = max(earliest - feed["reached"], 0)
        feed["usual_gap"] += (gap - feed["usual_gap"]) / min(feed["labels"], _PACE_LABELS)
        feed["disorder"] *= 0.5 ** (gap / (_RHYTHM_WAITS * config.wait))
        feed["first"] = min(feed["first"], earliest)
        feed["reached"], feed["latest"] = max(feed["reached"], earliest), max(feed["latest"], time)
    feed["labels"] += 1
    if feed["labels"] <= _LEAST_GAPS + 1:
        feed["first_gap"] = feed["usual_gap"]
    if feed["labels"] <= FEW + 1:
        feed["first_pace"] = _pace(feed["usual_gap"], feed["labels"])
    feed["by_day"] |= time > earliest
    feed["shortest_delay"] = min(feed["shortest_delay"], delay)
    feed["delays"][0] += delay
    feed["delays"][1] += float(delay) ** 2
    feed["delays"][2] += math.log(max(delay, SECOND))


@step
def note_disorder(feed: Record, time: int) -> None:
    """A label that was in time has come after later ones, so others may too."""
    if feed["labels"]:
        feed["disorder"] = max(feed["disorder"], _DISORDER_MARGIN * (feed["reached"] - time))


@step
def has_found_usual_delay(tables: Tables, config: JoinConfig) -> bool:
    """True once. The first labels are the quickest, so they tell only once most events have theirs.

    If that takes long, the wait stands for their delay.
    """
    feed, events, now = tables.feed[0], tables.waiting.span[0]["next_number"], tables.state[0]["watermark"]
    if feed["usual_delay"]:
        return False
    if events <= FEW:
        feed["began"] = now
    is_time = now - feed["began"] > config.wait // _DELAY_PATIENCE
    if 2 * feed["labels"] > events and (is_time or feed["labels"] >= _MANY_LABELS):
        feed["usual_delay"] = round(math.exp(feed["delays"][2] / feed["labels"]))
    elif is_time:
        feed["usual_delay"] = config.wait
    return bool(feed["usual_delay"])


@step
def complete_before(feed: Record, reached: int) -> int:
    """If the labels have `reached` this, none that is earlier than the result is still to come."""
    if not feed["labels"]:
        return NO_TIME
    return as_int((reached - reached % DAY if feed["by_day"] else reached) - feed["disorder"])


@subroutine
def has_stopped(tables: Tables, config: JoinConfig, now: int) -> bool:
    """Whether no label from the latest until now would be an outage."""
    feed = tables.feed[0]
    if feed["broken"] or feed["labels"] <= _LEAST_GAPS:
        return bool(feed["broken"])
    return _is_outage(tables, config, float(now - feed["latest"]), now, _pace(feed["usual_gap"], feed["labels"]))


@subroutine
def verdict_on(tables: Tables, config: JoinConfig, start: int, is_last_word: bool) -> int:
    """On the wait from `start`, which the labels have passed. Unless it `is_last_word`, it may wait for a pace."""
    feed, gaps = tables.feed[0], tables.feed[0]["labels"] - 1
    soonest = start + (feed["shortest_delay"] if feed["labels"] >= _MANY_LABELS else 0)  # that its label could come
    if soonest < feed["first"]:
        verdict = _verdict_on_start(tables, config, start, is_last_word)
        if verdict != WHOLE:
            return verdict
    for place in range(feed["silences"] - 1, max(feed["silences"] - SILENCES, 0) - 1, -1):
        silence = tables.silences[place % SILENCES]
        if silence["end"] <= soonest:
            break
        if silence["start"] >= start + config.wait:
            continue
        if silence["verdict"] == UNDECIDED:
            if gaps < _LEAST_GAPS:
                return WHOLE if is_last_word else UNDECIDED
            length, usual = silence["end"] - silence["start"], silence["usual_gap"]
            if math.isnan(usual):
                usual = (feed["usual_gap"] * gaps - length) / (gaps - 1)
            is_outage = _is_outage(tables, config, float(length), silence["end"], usual)
            # Until an event beyond it is due, waiting costs nothing, and may show it to be the feed's rhythm.
            can_wait = length < config.wait and feed["reached"] < silence["end"] + config.wait - (soonest - start)
            if is_outage and can_wait and not is_last_word:
                return UNDECIDED
            silence["verdict"] = OUTAGE if is_outage else WHOLE
        if silence["verdict"] == OUTAGE:
            return OUTAGE
    return WHOLE


@step
def _verdict_on_start(tables: Tables, config: JoinConfig, start: int, is_last_word: bool) -> int:
    """The feed may have been connected late. If not, its first label came about one delay after the first events.

    Only the first labels' pace counts, so the verdict is the same however late they are read.
    """
    feed = tables.feed[0]
    silence, gaps = feed["first"] - start - _short_delay(feed), feed["labels"] - 1
    is_late = silence > config.slack and (gaps < _LEAST_GAPS or silence > _LEAST_GAPS * feed["first_gap"])
    if is_late and gaps < FEW and not is_last_word:
        quickest = _pace(feed["usual_gap"] * gaps / FEW, FEW + 1)  # were the rest of them to come at once
        if _is_outage(tables, config, silence, feed["first"], quickest):
            return UNDECIDED
    elif is_late and gaps >= _LEAST_GAPS and _is_outage(tables, config, silence, feed["first"], feed["first_pace"]):
        feed["before_start"] += 1
        return OUTAGE
    return OUTAGE if feed["before_start"] > FEW else WHOLE  # a few may only be misdated


@step
def _pace(usual_gap: float, labels: int) -> float:
    """The usual gap, with a margin while few have been seen."""
    return usual_gap * (1 + _TOO_LONG / 2 / labels)


@step
def _remember(tables: Tables, start: int, end: int) -> None:
    feed = tables.feed[0]
    silence = tables.silences[feed["silences"] % SILENCES]
    silence["start"], silence["end"], silence["verdict"] = start, end, OUTAGE if feed["broken"] else UNDECIDED
    silence["usual_gap"] = _pace(feed["usual_gap"], feed["labels"]) if feed["labels"] > _LEAST_GAPS else math.nan
    feed["silences"], feed["broken"] = feed["silences"] + 1, False


@subroutine
def _is_outage(tables: Tables, config: JoinConfig, length: float, end: int, usual_gap: float) -> bool:
    if length <= config.slack or min(length, _busy_time(tables, config, end - length, end)) <= _TOO_LONG * usual_gap:
        return False
    alike, near = 0, max(_RHYTHM_LENGTHS * length, _RHYTHM_WAITS * config.wait)
    for other in tables.silences[: min(tables.feed[0]["silences"], SILENCES)]:
        alike += other["end"] - other["start"] >= _ALIKE * length and 0 < abs(other["end"] - end) <= near
    return alike < _RHYTHM_OTHERS


@step
def _busy_time(tables: Tables, config: JoinConfig, start: float, end: float) -> float:
    """How long the events whose labels were due in a silence would have taken to come, at the pace of that wait."""
    feed, waiting = tables.feed[0], tables.waiting
    delay = feed["delays"][0] / feed["labels"]
    due = _events_before(waiting, end - delay) - _events_before(waiting, start - delay)
    first = start - config.wait
    around = _events_before(waiting, end) - _events_before(waiting, first)
    return float(due * (end - first) / around) if around else math.inf


@subroutine
def _events_before(waiting: Waiting, time: float) -> int:
    first, last = waiting.span[0]["told"], waiting.span[0]["end"] - 1
    position = first_from(waiting, first, last, time)
    while position < last and row_at(waiting, position)["status"] == GONE:
        position += 1
    return as_int(row_at(waiting, position)["number"]) if first <= last else 0


@step
def _short_delay(feed: Record) -> float:
    """About the lower quartile."""
    mean = feed["delays"][0] / feed["labels"]
    spread = math.sqrt(max(feed["delays"][1] / feed["labels"] - mean**2, 0.0))
    return float(max(mean - spread, mean / 2))
