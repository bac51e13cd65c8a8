"""Association rules: their generation from frequent itemsets, and recommendations from them.

`sources` mines the itemsets to split. `blocks` gives them a table of their subsets' counts, or
`exchange` does where they exceed memory. `search` runs the passes that split them. `mining` and
`generation` apply thresholds, top-k and significance, and return the `Rules` of `result`.
"""
