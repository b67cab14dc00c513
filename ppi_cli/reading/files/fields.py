"""What a caller asks of a file."""

from dataclasses import dataclass
from enum import Enum, auto

# The column of every batch that holds each row's position, which `Source.locate` puts into words.
ROW = "__row__"


class Kind(Enum):
    """How a column's cells are understood."""

    NUMBER = auto()  # finite Float64; the missing words are null and the truth words 1 or 0
    KEY = auto()  # a group, category, cluster or id, in its cheapest dtype; only an empty cell is null
    CLASS = auto()  # a key in which the missing words are null too
    VERBATIM = auto()  # the cell as it is


@dataclass(frozen=True)
class Field:
    """The user's `column`, read as `kind` and delivered as `alias`."""

    alias: str
    column: str
    kind: Kind
    remedy: str = ""  # a sentence to add when a cell is not a number
