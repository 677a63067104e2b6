from streamwood_worker.kafka.feed import BATCH_RECORDS
from streamwood_worker.roles.trainer_task import next_batch_size


def settled(size, seconds_per_record):
    for _ in range(10):
        size = next_batch_size(size, size, size * seconds_per_record)
    return size


def test_batches_are_as_long_as_half_a_second_allows():
    assert settled(128, 20e-6) == BATCH_RECORDS
    assert 250 <= settled(BATCH_RECORDS, 1e-3) <= 500
    assert settled(BATCH_RECORDS, 1.0) == 128


def test_a_trickle_says_nothing_about_long_batches():
    assert next_batch_size(500, 3, 0.001) == 500
