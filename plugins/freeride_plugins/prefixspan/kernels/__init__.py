"""The compiled loops of the sequence miner.

Sequences and patterns share one encoding: a flat array of tokens, `code << 1 | starts_event`, in
which the codes of an event ascend.
"""
