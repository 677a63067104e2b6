"""What a user can say about how a file is written. Nothing heavy is imported here: `--help` reads this."""

from dataclasses import dataclass

from streamwood.errors import StreamwoodError

DELIMITER_NAMES = {"tab": "\t", "\\t": "\t", "space": " "}


class FileError(StreamwoodError):
    """A data file cannot be read, or can be read in more than one way."""


@dataclass(frozen=True)
class Dialect:
    """The file flags. `None` leaves the choice to the reader."""

    delimiter: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    header: bool | None = None

    def __post_init__(self) -> None:
        if self.delimiter is not None and (len(self.delimiter) != 1 or self.delimiter in '"\r\n'):
            raise FileError(f"--delimiter is {self.delimiter!r}. Give one character, such as ';', or tab or space.")
        if self.decimal not in (None, ".", ","):
            raise FileError(f"--decimal is {self.decimal!r}. Give '.' or ','.")
