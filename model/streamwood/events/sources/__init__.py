"""Side tables and second streams: their rows are decoded, put in time order, and looked up by key."""
