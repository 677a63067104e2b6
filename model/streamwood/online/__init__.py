"""Learning one record at a time: growing trees, watching for drift, staying within memory.

- Leaves. A record moves its leaf by a damped Newton step, and old evidence decays as in a Kalman filter. A member
  shortens that memory while its errors keep their sign, and lengthens it while they alternate. So one default serves
  steady and moving streams. Splitting does not slow down with the memory: that would score better with instant labels,
  but worse with late ones.
- Splits. A leaf keeps sums for a few candidate features, at the first 8 distinct values of each. A split's merit is its
  correlation with the residuals, less chance, so its Hoeffding bound is sqrt(2 ln(1/delta) / n). A leaf that finds none
  draws other candidates, which is how new fields come into use. Each tree counts a record Poisson(1) times, or
  averaging would gain nothing. Two trees in five split on less evidence while they are small, since a class label tells
  little.
- Many categories. No single split on them gains enough to be noticed. So a sign test asks whether records that share a
  category have closer targets; an id never repeats, and so never passes. One that passes gets a lookup tree of 1,024
  ready-made leaves, if it has up to about 1,000 categories, and a target encoding, if it has over 128.
- Missing values. A split learns their side if it saw enough of them. Otherwise a record goes down both, weighted by
  traffic. Once 2% of a split's records lack the value, they go to the busier side, since a field can vanish for good.
- Drift. ADWIN watches each member's misses, and a rare class's apart. A warning starts a replacement, and a drift swaps
  it in once its loss is clearly lower. The old trees keep their splits and may come back, which is quickest when the
  same features still matter. After a trial with no swap, warnings are ignored for a while, because a trial doubles the
  work.
- Refits. The sample thins old rows at random. It spares a rare class and far targets, and weights them down so that
  probabilities stay true. A large fit is spread over the next records, so that nothing pauses. Unfinished trees are not
  stored, as growing them again gives the same ones.
- Memory. Names take a sixteenth of the limit, and refitting about half. There is no refitting under 1 MiB in all, or 32
  KiB a tree. A full tree loses its weakest fifth. Weights halve every 16,384 records, so what records no longer reach
  goes first.
"""
