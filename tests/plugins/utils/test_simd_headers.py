"""The SIMD headers compile for any x86 target that a user's CFLAGS may select."""

import platform
import shlex
import subprocess
import sysconfig
from pathlib import Path

import pytest

import freeride_plugins

# A compiler checks an intrinsic against the target only in code that it emits.
SOURCE = """
#include "_utils/bitmaps/kernels/lanes.h"
uint64_t use_bitmap_operations(uint64_t *words, int32_t *items) {
    Lanes counts = count_lane_bits(*(Lanes *)words & broadcast_word(words[8]));
    unsigned mask = compare_greater_equal(counts, 3);
    compress_words(words, counts, mask);
    compress_items(items, items + 8, mask);
    return extract_bits(sum_lanes(counts), mask) + has_set_bit(counts) + find_zero_offset(items, 2);
}

#undef LANES
#include "_distances/kernels/simd.h"
void use_distance_operations(vfloat *a, vint *b) {
    a[0] = multiply_add(a[1], a[2], a[3]);
    b[0] = multiply_pairs(b[1], b[2], b[3]);
}
"""


@pytest.mark.skipif(platform.machine() != "x86_64", reason="these are x86 flags")
@pytest.mark.parametrize(
    "flags",
    [
        "-march=x86-64",
        "-march=x86-64 -mavx2",
        "-march=x86-64-v3 -mavx512f -mavx512vpopcntdq",
        "-march=haswell",
        "-march=skylake-avx512",
        "-march=cascadelake",
        "-march=icelake-server",
    ],
)
def test_headers_compile(flags, tmp_path):
    compiler = shlex.split(sysconfig.get_config_var("CC"))
    include = f"-I{Path(freeride_plugins.__file__).parent}"
    command = [*compiler, *flags.split(), include, "-S", "-o", tmp_path / "test.s", "-xc", "-"]
    process = subprocess.run(command, input=SOURCE, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
