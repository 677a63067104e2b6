"""From records as users send them to columns of numbers."""
