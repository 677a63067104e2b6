"""Exact trees and forests: grown from a whole data set at once, on the node layout that Hoeffding trees use.

`fit` is scored by a trial on the latest fifth of the rows: by the date field that the file follows most closely, or
else at its end. If it follows none of its dates, both are tried and the worse score stands. A file that is sorted by
its target and has no date gets random rows. Those flatter on a time series, since each one's neighbours were learned.

A tree of classes is sparse until it learns, at about 53 bytes a node however many classes there are. One that learns
holds every class at every node, so with more classes fewer leaves fit in `model_memory_mb`.
"""
