"""The finder: it makes candidate features from all that an event leads to, and serves a bounded choice of them.

Everything is counted at nine half-lives, and read at up to four of them: from the median gap between a key's records to
about a thousand gaps. So a scale can move, and loses no history. A candidate's use is the share of the labels' variance
that it explains beyond the better ones. It is fitted on one half of a sample in time, and tried on the other. The
choice rests on the events, rows and labels alone, so a replay makes the same.

If the words and items of all waiting events do not fit, an even share is kept. The others' labels teach the forest, but
not the linear models or the items. A label that is corrected or rewound is only about undone in the linear models.
"""
