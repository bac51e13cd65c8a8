"""Runs one pass on the threads of a rank, then reduces its objects over all ranks."""
