"""Every worker holds a copy of each shard of the join. The owner journals its changes, and the others replay them."""
