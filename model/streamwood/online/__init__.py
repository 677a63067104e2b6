"""Learning one record at a time: growing trees, watching for drift, staying within memory."""
