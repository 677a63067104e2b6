"""A table's changes, as the join's input: which are events, and which are labels. It stands before the decoder.

A label's time is the latest of the change's own, the labels' `time_field`, and the row's if the update moved it. With
none of them, a worker takes Kafka's timestamp while those agree with the new rows' times, and in a replayed topic that
of the last insert. In a file it is the end of the wait.

A row that is first seen with its label may have been updated out of sight, and its other columns may then give the
label away. So a row that is first seen is an event:

- in a snapshot: only in the first one, and without a label; with a default label, only if there is a `time_field`;
- as an insert with a label: unless it was inserted over a wait after its own time, as a loaded history is;
- as an upsert with a label: only if it was written within an hour of its time, or within a shorter wait;
- as an update: never.

A hash of each row's id is kept for two waits: for at least 262,144 rows, and at most that many more than
`max_waiting_events` or 12 million. Each takes about 33 bytes, or twice that with one table.
"""
