"""`--group-by`: mines each group of baskets as if it were the whole input.

`partition` sorts the baskets into blocks of groups, `small_groups` and `mining` run the miner on
them, and `result` holds the rows of all groups.
"""
