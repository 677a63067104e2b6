"""Making the join's tables, and giving them room as they grow."""

import numpy as np

from streamwood.durations import DAY
from streamwood.events.coming import LOOK_AHEAD
from streamwood.events.entities import BYTES_PER_ENTITY, entity_index
from streamwood.events.layout import ENTITY, LABEL, OVERALL, STATE, Tables, Terms
from streamwood.events.naming import half_lives
from streamwood.events.queues import new_queue
from streamwood.events.times import NO_TIME
from streamwood.settings import ModelSettings


def terms_for(settings: ModelSettings, default: float) -> Terms:
    wait = settings.wait_ms
    return Terms(
        wait=wait,
        tolerance=min(max(3 * wait, DAY), wait + 90 * DAY),
        most_waiting=settings.max_waiting_events,
        most_entities=int(settings.entity_memory_mb * 2**20) // BYTES_PER_ENTITY,
        classifies=settings.task == "classification",
        default=default,
        rates=np.array([1 / life for life, _ in half_lives(wait)]),
    )


def new_tables(fields: int, default: float) -> Tables:
    state, entities = np.zeros(1, STATE), np.zeros(1, ENTITY)
    state["due"] = state["was_due"] = state["latest_label"] = NO_TIME
    state["reference"], state["inverted"] = default, True
    state["lowest"], state["highest"], state["entities"] = np.inf, -np.inf, OVERALL + 1
    entities["seen"] = entities["labelled"] = entities["changed"] = NO_TIME
    entities["last_label"] = entities["recent"] = entities["gap"] = entities["habits"] = np.nan
    coming, inbox = np.zeros(LOOK_AHEAD, LABEL), np.zeros(0, LABEL)
    return Tables(state, new_queue(fields), new_queue(0), coming, inbox, entities, entity_index(entities, 1))


def with_room_for_entities(tables: Tables, more: int, most: int) -> Tables:
    used = int(tables.state[0]["entities"])
    if min(used + more, most) <= len(tables.entities):
        return tables
    tables.entities.resize(min(used + max(used // 8, 2 * more), most), refcheck=False)  # in place, as the queues are
    return tables._replace(entity_index=entity_index(tables.entities, used))
