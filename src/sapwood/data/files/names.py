"""Finding the header that a typed name, or a model's column, means."""

import difflib
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cached_property

from sapwood.errors import InputError


def _folded(name: str) -> str:
    return unicodedata.normalize("NFKC", name).strip().casefold()


def _joined(name: str) -> str:
    """``Shelve Loc``, ``shelve_loc`` and ``Shelve.Loc`` are ``ShelveLoc``, but ``x1_1`` is not ``x11``."""
    return re.sub(r"(?<!\d)[\s_.]+|[\s_.]+(?!\d)", "", _folded(name))


class Headers:
    """A table's names, indexed once so that matching 100,000 of them takes no longer than reading them."""

    def __init__(self, names: Sequence[str], noun: str = "column") -> None:
        self.names, self._noun = names, noun
        self._exact = self._index(str)

    def _index(self, key: Callable[[str], str]) -> dict[str, list[int]]:
        index = defaultdict(list)
        for position, name in enumerate(self.names):
            index[key(name)].append(position)
        return index

    @cached_property
    def _loose(self) -> list[tuple[Callable[[str], str], dict[str, list[int]]]]:
        return [(key, self._index(key)) for key in (_folded, _joined)]

    def candidates(self, name: str | int) -> list[int]:
        """Return the positions of the closest kind of match: exact, in any case, or in any spacing."""
        if str(name) in self._exact:
            return self._exact[str(name)]
        return next((index[key(str(name))] for key, index in self._loose if key(str(name)) in index), [])

    def position(self, name: str | int) -> int:
        found = self.candidates(name)
        if not found:
            raise InputError(f"There is no {self._noun} {name!r}. {self._suggestion(str(name))}")
        if len(found) == 1:
            return found[0]
        spellings = dict.fromkeys(self.names[at] for at in found)
        if len(spellings) == 1:
            raise InputError(
                f"Columns {found[0] + 1} and {found[1] + 1} have the duplicate name "
                f"{self.names[found[0]]!r}. Rename one of them."
            )
        raise InputError(f"{name!r} could mean {' or '.join(map(repr, spellings))}. Use the exact name.")

    def positions(self, name: str | int) -> list[int]:
        """Like ``position``, but a name that the table repeats means every column that has it."""
        return self._exact.get(str(name)) or [self.position(name)]

    def _suggestion(self, name: str) -> str:
        spellings = {_folded(header): header for header in self.names}
        if near := difflib.get_close_matches(_folded(name), spellings):
            return f"Did you mean {' or '.join(repr(spellings[key]) for key in near)}?"
        return f"The {self._noun}{'e' * self._noun.endswith('s')}s are {listed(self.names)}."


def listed(names: Sequence[str | int], most: int = 12) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(map(repr, names[:most])) + more


def match_name(name: str | int, names: Sequence[str], noun: str = "column") -> str:
    """Return the one of ``names`` that ``name`` means: ``sales`` finds ``Sales`` if nothing else matches."""
    headers = Headers(list(names), noun)
    return headers.names[headers.position(name)]
