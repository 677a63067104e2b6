"""A member is the unit that votes: one tree, or a boosted chain of them. Members share nothing."""
