import pytest

from freeride import ResourceError, Resources

RESOURCES = Resources(ranks=3, threads=4, memory=10**6, cache=500, working_memory=1000)


@pytest.mark.parametrize(
    ("arguments", "expected"), [((8,), 125), ((8, 0.5), 62), ((8, 1, True), 31), ((5000,), 1)]
)
def test_count_fitting(arguments, expected):
    assert RESOURCES.count_fitting(*arguments) == expected


def test_the_caches_of_all_ranks_add_up():
    assert [RESOURCES.fits_in_cache(nbytes) for nbytes in (1500, 1501)] == [True, False]


def test_require_allows_the_ceiling_and_names_the_remedy():
    RESOURCES.require(10**6 + (96 << 20), "The table")
    message = "The table needs 300 MB, but 102 MB are available. Lower --k, or raise --memory."
    with pytest.raises(ResourceError, match=message):
        RESOURCES.require(3e8, "The table", "Lower --k")


def test_reserved_bytes_are_unavailable():
    remaining = RESOURCES.reserve(600, "The tree").reserve(200, "The index")
    assert (remaining.count_fitting(1), remaining.ceiling) == (200, RESOURCES.ceiling - 800)
    with pytest.raises(ResourceError, match=r"^The table needs .* Raise --memory\.$"):
        remaining.reserve(RESOURCES.ceiling, "The table")
