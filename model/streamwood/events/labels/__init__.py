"""The label join: it finds an event by id, and decides its outcome. It knows nothing of features.

An event gets its default once a label that found its event is dated after its wait, and if no outage lies between the
soonest and the latest time at which its own could have come. An outage is a silence that is all of these:

- longer than a fiftieth of the wait;
- as long as 12 of the usual gaps between labels, both in time and in the events whose labels were due;
- not the feed's rhythm, such as a night or a weekend: there are no three others nearby of 40% of its length.

If labels arrive out of order, events are held for twice the longest such lag. At the end of a file, the last events get
their default unless the labels stop well before them. A file with fewer than four labels has no pace to judge by, so
all do.

A surprising silence of risky events holds up learning until a later event of that risk gets a label, for at most one
more wait.

A label for no event is dropped after a wait, or once 1,048,576 later ones wait too. A late one is taken for such once
262,144 later events have settled. One without a time is known at the end of the wait in a file. On Kafka it goes by its
timestamp if those agree with the events' times, and otherwise comes just after the label before it.
"""
