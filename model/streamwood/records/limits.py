"""What a record may hold. A record past a limit is refused before it changes anything."""

MAX_FIELDS = 5_000  # in one record, nested ones included; also the most features that a model tracks at once
MAX_NESTING = 32
MAX_NAME_LENGTH = 512  # of a dotted field name or a class, in characters
MAX_CLASSES = 1_000
MAX_TARGET = 1e18  # in magnitude: weighted sums of targets must stay far inside float32
MAX_WEIGHT = 1e12

MAX_CELLS = 1 << 20  # of a matrix made on the way, so that wide or scattered records cannot exhaust memory
