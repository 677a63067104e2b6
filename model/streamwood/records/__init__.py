"""From records as users send them to columns of numbers.

A model reads by the version of the record rules that it was made with, for as long as it lives.

- Before version 3, `NA`, `N/A`, `?`, `nan` and `inf` are missing in every field, and a saved index is a number.
- In version 2, an epoch time gives calendar features alone.
- In version 1, an epoch time is a number. A number with a unit or a comma, a date that is not ISO and the text "true"
  are categories. The label "True" is a class of its own, an accent's two spellings differ, a time stays in its own
  offset, and durations, UUIDs and pandas intervals are skipped.

A broken producer can send a new label or field name in every record, which would slow the model and fill its room. So a
crowd of scarce names that have stopped coming is forgotten at a review, and a name that came once after 50,000 records.
For 16,384 records after junk, the model takes a new name only at its second record. It remembers the hashes of 4,096
refused names, so that a rare class is known when it comes again. `fit` counts all names first, so their order does not
matter.
"""
