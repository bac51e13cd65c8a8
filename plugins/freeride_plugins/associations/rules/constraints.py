"""The constraints on the items of a rule."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa

from freeride_plugins.associations.items import find_items
from freeride_plugins.associations.kernels.rule_finder import IN_ANTECEDENT, IN_CONSEQUENT, REQUIRED
from freeride_plugins.associations.options import BasicRuleOptions


@dataclass(frozen=True)
class ItemConstraints:
    """Where each item may occur in a rule. A side that is None allows every item."""

    item_count: int
    included: Sequence[int] = ()
    excluded: Sequence[int] = ()
    antecedent: Sequence[int] | None = None
    consequent: Sequence[int] | None = None
    #: Whether an included item, or every item of one side, does not exist.
    is_unsatisfiable: bool = False
    notes: Sequence[str] = ()

    @classmethod
    def from_options(cls, options: BasicRuleOptions, labels: pa.Array) -> Self:
        included, include_notes = find_items(labels, options.include)
        excluded, exclude_notes = find_items(labels, options.exclude)
        left, left_notes = find_items(labels, options.antecedent)
        right, right_notes = find_items(labels, options.consequent)
        antecedent = left if options.antecedent else None
        consequent = right if options.consequent else None
        is_unsatisfiable = bool(include_notes) or [] in (antecedent, consequent)
        notes = include_notes + exclude_notes + left_notes + right_notes
        return cls(len(labels), included, excluded, antecedent, consequent, is_unsatisfiable, notes)

    def compute_flags(self) -> np.ndarray:
        """Return the `RuleFinder` flags of each item, and an extra entry so that there is one."""
        flags = np.zeros(self.item_count + 1, np.uint8)
        for side, flag in (self.antecedent, IN_ANTECEDENT), (self.consequent, IN_CONSEQUENT):
            flags[slice(None) if side is None else list(side)] |= flag
        flags[list(self.excluded)] = 0
        flags[list(self.included)] |= REQUIRED
        return flags

    def find_unusable_items(self) -> list[int]:
        allowed_sides = self.compute_flags()[:-1] & (IN_ANTECEDENT | IN_CONSEQUENT)
        return np.flatnonzero(allowed_sides == 0).tolist()
