"""`streamwood`, whose join uses the cache folder from its first events on, as otherwise only a large one does."""

from streamwood.events import spool
from streamwood.events.labels import arena, id_store, waiting_queue
from streamwood_worker.cli.app import main
from streamwood_worker.snapshots import scratch

SMALL = (
    (arena, "MEMORY_BYTES", 0),
    (spool, "HELD_BYTES", 0),
    (scratch, "IN_MEMORY_BYTES", -1),
    (waiting_queue, "RECENT_IDS", 100),
    (waiting_queue, "STEP", 32),
    (waiting_queue, "IDS_IN_A_RUN", 2_000),
    (id_store, "WRITE_BUFFER_BYTES", 64 << 10),  # so that RocksDB often writes files,
    (id_store, "_BLOCK_CACHE_BYTES", 1),  # and reads them for every look-up
)

if __name__ == "__main__":
    for module, name, value in SMALL:
        if not hasattr(module, name):
            raise AttributeError(f"{module.__name__} no longer has {name}, so the join might stay in memory.")
        setattr(module, name, value)
    main()
