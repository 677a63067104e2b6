"""A member is the unit that votes: one tree, or a boosted chain of them. Members share nothing.

- Stacking. Each voter keeps a track of its latest errors, and the weights are the non-negative ones that would have
  done best on those. For classes their sum is free, which calibrates the probabilities. A member alone is much worse
  than their average, so members are judged together. Errors add up as votes do, so shards' tracks can be added when
  they meet. A shard that is over about 1,000 records from the first, or learns other records, still votes but is not
  judged, and the refitted trees then weigh too much.
- Delay. A model that chases the latest records can be far off by the time that matters. So under a delay, tracks hold
  the votes of copies from a quarter to three quarters of it old, and half of the members forget slowly. It is rounded
  to a power of two, since a rough figure does as well.
- Intervals. The forest's last 448 errors are each divided by what their leaves expected, and a quantile of those ratios
  scales a new record's. While shards stand at different records, each one's own width is used, which errs on the wide
  side.
- Explanations. Each split on a record's path is credited with the change in value below it. Integrated gradients turn
  logits into probabilities. Importance is a field's share of the variance between children, weighted by recent traffic.
"""
