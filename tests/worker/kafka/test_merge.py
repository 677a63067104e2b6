import random

import numpy as np
import pytest

from streamwood.events.times import NO_TIME
from streamwood_worker.kafka.merge import PATIENCE_SECONDS, EventTimeBuffer, Merge, ReorderBuffer
from streamwood_worker.kafka.receiving import BATCH_BYTES
from tests.worker.messages import message


def merge_of(*ends):
    merge = Merge()
    merge.buffers.update({partition: ReorderBuffer(0, end) for partition, end in enumerate(ends)})
    return merge


def times(messages):
    return [each.timestamp()[1] for each in messages]


@pytest.mark.parametrize("seed", range(20))
def test_a_backlog_comes_out_sorted_however_it_arrives(seed):
    draw = random.Random(seed)
    backlog = [[], [], [], []]  # the last stays empty
    for time in range(300):
        partition = draw.randrange(3)
        backlog[partition].append(message(len(backlog[partition]), partition=partition, timestamp=time))
    merge, taken = merge_of(*map(len, backlog)), []
    for _ in range(2000):
        partition = draw.randrange(3)
        buffer = merge.buffers[partition]
        if fetched := backlog[partition][buffer.fetched : buffer.fetched + draw.randint(1, 40)]:
            buffer.add(fetched)
        taken += merge.take(draw.randint(1, 50), now=0)
        assert sum(buffer.position for buffer in merge.buffers.values()) == len(taken)
    assert times(taken) == list(range(300))


def test_a_partition_keeps_its_own_order_whatever_its_timestamps():
    merge = merge_of(3, 1)
    merge.buffers[0].add([message(offset, timestamp=time) for offset, time in enumerate([5, 1, 9])])
    merge.buffers[1].add([message(0, partition=1, timestamp=7)])
    assert times(merge.take(10, now=0)) == [5, 1, 7, 9]


@pytest.mark.parametrize("silent_end", [None, 10])
def test_a_silent_partition_is_waited_for_once_and_not_for_ever(silent_end):
    merge = merge_of(1, silent_end)
    merge.buffers[0].add([message(0)])
    assert merge.take(10, now=0) == merge.take(10, now=PATIENCE_SECONDS - 1) == []
    assert len(merge.take(10, now=PATIENCE_SECONDS)) == 1
    merge.buffers[0].add([message(1)])
    assert len(merge.take(10, now=PATIENCE_SECONDS)) == 1


def test_the_position_passes_markers_only_after_the_records_before_them():
    buffer = ReorderBuffer(0)
    buffer.add([message(0), message(1)])
    buffer.skip_to(5)
    assert buffer.position == 0
    buffer.messages.clear()
    assert buffer.position == 5


@pytest.mark.parametrize("partitions", [1, 3])
def test_large_records_come_out_a_few_at_a_time_and_no_more_are_fetched_meanwhile(partitions):
    merge = merge_of(*[12] * partitions)
    for buffer in merge.buffers.values():
        buffer.add([message(offset, b"x" * 900_000) for offset in range(11)])
        buffer.add([message(11)])
        assert buffer.held_bytes > 11 * 900_000  # whatever the size of the last to come
    assert merge.has_batch(1000)

    batches = list(iter(lambda: merge.take(1000, now=0), []))

    assert max(sum(map(len, batch)) for batch in batches) < BATCH_BYTES + 900_000
    assert sum(map(len, batches)) == 12 * partitions
    assert not any(buffer.held_bytes for buffer in merge.buffers.values())


def test_a_partition_that_is_awaited_is_fetched_however_much_the_others_hold():
    merge = merge_of(20, 1)
    merge.buffers[0].add([message(offset) for offset in range(20)])
    assert not merge.has_batch(10)


@pytest.mark.parametrize("of_update", [lambda time: NO_TIME, lambda time: time - 500])
def test_a_tables_inserts_come_out_in_order_among_many_updates_and_past_a_misdated_one(of_update):
    draw, merge, backlog = random.Random(1), Merge(), [[], [], []]
    for time in range(1_000, 4_000):
        own, is_insert = draw.choice(backlog), time < 1_100 or draw.random() < 0.3
        stamp = 9_000 if time == 2_000 else time if is_insert else of_update(time)
        own.append(message(len(own), b"insert" if is_insert and time != 2_000 else b"", timestamp=stamp))
    for partition, messages in enumerate(backlog):
        merge.buffers[partition] = EventTimeBuffer(0, times)
        merge.buffers[partition].add(messages)
        merge.buffers[partition].end = len(messages)
    inserts = times(each for each in merge.take(3_000, now=0) if len(each))
    clear = [time for time in inserts if not 2_000 < time < 2_100]  # it holds up the next few of its partition
    assert len(clear) > 900 and clear == sorted(clear)
    assert max(np.maximum.accumulate(inserts) - inserts) < 100
