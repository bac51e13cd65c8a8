"""Builds every .pyx file, and those marked `# freeride: vectorized` once per vector level."""

import os
import platform
from pathlib import Path
from typing import Any
from unittest.mock import patch

from Cython.Build import cythonize
from Cython.Compiler.ExprNodes import AmpersandNode
from setuptools import Extension, find_packages, setup

ROOTS = {"freeride": Path(), "freeride_plugins": Path("plugins")}
# One copy of Cython's memoryview code for all modules: quicker to build and to import.
SHARED_UTILITY = "freeride._cython_utility"
# Fused multiply-add would make floats differ between the levels.
FLAGS = ["-O3", "-g0", "-ffp-contract=off", "-fno-math-errno"]
# `address` or `thread`, from the tox environment of that name. It also turns on bounds checks.
if SANITIZER := os.environ.get("FREERIDE_SANITIZER"):
    FLAGS += ["-O1", "-g1", f"-fsanitize={SANITIZER}"]
# setuptools would consider files that were built with other flags up to date.
BUILD = Path("build", SANITIZER or "")
GENERATED = BUILD / "cython"
VECTOR_FLAGS = {
    "avx2": ["-march=x86-64-v3"],
    "avx512": ["-march=x86-64-v4", "-mavx512vpopcntdq", "-mavx512vnni"],
}
# A library for C hosts, not a module. Like a module, it leaves Python's symbols unresolved.
EMBEDDING_LIBRARY = Extension(
    "freeride.embed.libfreeride",
    ["freeride/embed/shim.c"],
    depends=["freeride/embed/include/freeride.h"],
    libraries=["dl", "m"],
)
DIRECTIVES = {
    "language_level": 3,
    "boundscheck": bool(SANITIZER),
    "wraparound": False,
    "initializedcheck": bool(SANITIZER),
    "cdivision": True,
    "auto_pickle": False,
    "show_performance_hints": not SANITIZER,
}


def create_baseline_extension(root: Path, source: Path) -> Extension:
    return Extension(
        ".".join(source.relative_to(root).with_suffix("").parts),
        [str(source)],
        include_dirs=[str(source.parent), *map(str, ROOTS.values())],
        depends=[str(header) for header in source.parent.glob("*.h")],
        extra_compile_args=FLAGS,
    )


def create_vector_extension(baseline: Extension, directory: Path, level: str) -> Extension:
    """The same C file with other flags, in the subdirectory that `freeride.simd` puts first."""
    package, _, module = baseline.name.rpartition(".")
    generated = Path(baseline.sources[0])
    # A source of its own gives this build its own object file.
    wrapper = generated.with_suffix(f".{level}.c")
    if not wrapper.exists():
        wrapper.write_text(f'#include "{generated.name}"\n')
    (directory / f"_{level}").mkdir(exist_ok=True)
    return Extension(
        f"{package}._{level}.{module}",
        [str(wrapper)],
        include_dirs=baseline.include_dirs,
        depends=[*baseline.depends, str(generated)],
        extra_compile_args=FLAGS + VECTOR_FLAGS[level],
    )


def skip_address_bounds_checks() -> None:
    """`&values[0]` of an empty array reads nothing, but Cython's bounds check would refuse it."""
    generate = AmpersandNode.generate_evaluation_code

    def generate_unchecked(node: AmpersandNode, code: Any) -> None:
        state = code.globalstate
        with patch.object(state, "directives", state.directives | {"boundscheck": False}):
            generate(node, code)

    AmpersandNode.generate_evaluation_code = generate_unchecked


def create_extensions() -> list[Extension]:
    if SANITIZER:
        skip_address_bounds_checks()
    declared = [
        create_baseline_extension(root, source)
        for package, root in ROOTS.items()
        for source in sorted((root / package).rglob("*.pyx"))
    ]
    sources = {extension.name: Path(extension.sources[0]) for extension in declared}
    GENERATED.mkdir(parents=True, exist_ok=True)
    utility_source = str(GENERATED / "_cython_utility.c")
    utility = Extension(SHARED_UTILITY, [utility_source], extra_compile_args=FLAGS)
    baselines = cythonize(
        [utility, *declared],
        build_dir=str(GENERATED),
        include_path=[str(root) for root in ROOTS.values()],
        compiler_directives=DIRECTIVES,
        shared_utility_qualified_name=SHARED_UTILITY,
    )
    if platform.machine() != "x86_64":
        return baselines
    return baselines + [
        create_vector_extension(baseline, source.parent, level)
        for baseline in baselines
        if (source := sources.get(baseline.name))
        and b"# freeride: vectorized" in source.read_bytes()
        for level in VECTOR_FLAGS
    ]


setup(
    packages=find_packages(include=["freeride", "freeride.*"]) + find_packages("plugins"),
    package_dir={"freeride_plugins": "plugins/freeride_plugins"},
    package_data={
        "": ["*.pxd", "*.pyi", "*.h", "py.typed", "include/*", "templates/*", "assets/*"]
    },
    include_package_data=False,
    ext_modules=[*create_extensions(), EMBEDDING_LIBRARY],
    options={
        "build": {"build_base": str(BUILD)},
        "build_ext": {"parallel": os.process_cpu_count()},
    },
)
