import pytest
from support.miner_inputs import TARGETS

from freeride_plugins.fpgrowth.search.out_of_core import OutOfCoreSearch


@pytest.fixture(params=TARGETS)
def target(request):
    return request.param


@pytest.fixture
def sharded_groups(monkeypatch):
    """The groups of codes that have been mined from shards."""
    mine_group, groups = OutOfCoreSearch.mine_group, []

    def record_group(search, codes):
        groups.append(codes)
        mine_group(search, codes)

    monkeypatch.setattr(OutOfCoreSearch, "mine_group", record_group)
    return groups
