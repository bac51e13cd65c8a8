"""`--checkpoint`: logs the totals of each pass and replays them after a restart.

`checkpointer` decides whether a pass is replayed, resumed or computed. `manifest` and `journal` are
the files, `pass_log` their content for one pass, and `migration` reads format version 1.
"""
