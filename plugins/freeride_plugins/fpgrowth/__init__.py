"""FP-growth (Han, Pei and Yin, 2000), with the conditional pattern bases divided among workers."""

from freeride_plugins.fpgrowth.miner import FPGrowth

__all__ = ["FPGrowth"]
