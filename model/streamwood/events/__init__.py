"""Events now, labels later. `join` wires four parts: `decoder`, `event_time`, `labels/` and `features/`."""
