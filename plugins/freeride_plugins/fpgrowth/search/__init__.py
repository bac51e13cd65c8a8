"""Pattern growth on one thread. The passes of the plugin are in miner.py.

A sparse conditional pattern base is a list of prefix paths with an index by item (paths.py). A
dense one is a bitmap for each item (bitmaps.py), in which equal paths are merged as in an FP-tree.
The FP-tree itself (tree.py) is mined on request.
growth.py mines any `Representation` in memory, and out_of_core.py mines those that do not fit.
"""
