"""freeride beside its peers. `python -m benchmarks SUITE [FILTER...]` runs one suite."""
