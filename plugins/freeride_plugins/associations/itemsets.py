"""The result of a search for frequent, closed or maximal itemsets."""

from typing import Any

import freeride
from freeride import UsageError
from freeride_plugins.associations.mined_table import MinedTable
from freeride_plugins.associations.options import ITEMSET_COLUMNS
lazy from freeride_plugins.associations.rules.generation import RulesFromItemsets
lazy from freeride_plugins.associations.rules.result import Rules


class Itemsets(MinedTable):
    """Rows of `items`, in label order, `count` and `support`."""

    sides, count_columns = ("items",), ("count",)
    sortable_columns, default_sort_column = ITEMSET_COLUMNS, "count"

    def rules(self, **options: Any) -> Rules:
        """Generate the rules of these itemsets. Takes a miner's rule options, and run options."""
        if not self.metadata.get("complete"):
            raise UsageError(
                "Rules need the count of every subset, and these itemsets lack some (they are "
                "closed, maximal or filtered). Mine the baskets with --target rules instead."
            )
        run_options: dict[str, Any] = {"threads": self.threads} | options
        rules = freeride.run(RulesFromItemsets, itemsets=self, **run_options)
        rules.plugin = self.plugin
        given = {name: value for name, value in rules.options.items() if name in options}
        rules.options = {**self.options, "target": "rules", **given}
        return rules
