"""Errors that a user can cause and mend. Each message gives the fact, what it means, and the remedy."""


class StreamwoodError(ValueError):
    """Bad input of any kind. The command line prints the message alone and exits 2."""


class SettingsError(StreamwoodError):
    """A setting is missing, out of range, or in conflict with another."""


class ModelFileError(StreamwoodError):
    """Stored bytes are damaged, are not a model, or come from a later release."""


class RecordError(StreamwoodError):
    """One record cannot be used. It has changed nothing."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(code, message)
        self.code = code  # one of a small fixed set, so safe as a metric label
        self.message = message

    def __str__(self) -> str:
        return self.message


class CacheError(StreamwoodError):
    """The cache folder cannot be written to. A join that raises this is half way through a call, and of no more use."""


class CacheLost(CacheError):
    """The cache folder was deleted or damaged while in use. A join that is read again makes it anew."""
