"""Replays each pass that an earlier attempt logged, and computes and logs the others.

Transient values are not written. Instead, the passes that run while any of them is alive are
committed together, so that a restart either runs all of those passes again or needs no such value.
"""

import gc
from collections.abc import Callable, Container, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from weakref import WeakKeyDictionary, WeakSet

import numpy as np

from freeride.checkpoint import digests, journal, migration
from freeride.checkpoint.compatibility import PassSignature
from freeride.checkpoint.journal import JournalWriter, Record
from freeride.checkpoint.manifest import VERSION, JobDescription, Manifest
from freeride.checkpoint.pass_log import PassLog
from freeride.checkpoint.resumable import ResumableReduction, is_resumable
from freeride.chunks import Chunk
from freeride.dataset import Data
from freeride.errors import PluginError
from freeride.execution.pass_executor import PassExecutor
from freeride.execution.pass_reduction import PassReduction
from freeride.execution.tasks import TaskWork
from freeride.hookspecs import hookimpl
from freeride.metrics import PassStats
from freeride.passes import Into, Kept, Pass, Sum, Totals, Work
from freeride.resources import Resources


class ReplayAbandonedError(Exception):
    """A pass needs values that a replay skipped. Call `rewind`, and start `iterate` again."""


@dataclass
class _ChunkHasher:
    """Sums the hashes of all chunks for each format version, and records this rank's chunks."""

    hash_functions: Mapping[int, Callable[[Chunk], bytes]]
    local_keys: set[int] = field(default_factory=set)

    @hookimpl
    def local_reduce(self, chunk: Chunk, into: Into) -> None:
        self.local_keys.add(chunk.index)
        for row, hash_chunk in enumerate(self.hash_functions.values()):
            into.sums.add(row, np.frombuffer(hash_chunk(chunk), "<u4"))


class Checkpointer:
    """One rank's view of a checkpoint. Only rank 0 has a `manifest`. All methods are collective."""

    def __init__(
        self, directory: Path, manifest: Manifest | None, executor: PassExecutor, plugin: object
    ) -> None:
        self._directory, self._manifest, self._executor = directory, manifest, executor
        self._communicator = executor.communicator
        self._packages = {"freeride", _get_package(plugin)}
        state = None
        if manifest:
            attempt = journal.get_next_attempt(directory)
            records = journal.read_records(directory, attempt, manifest.discards)
            state = manifest.resources, attempt, records
        resources, self._attempt, records = self._communicator.broadcast(state)  # type: ignore[misc]
        #: Those of the first attempt: a replay must plan the same passes.
        self.resources: Resources = resources
        self._records: dict[int, list[Record]] = {}
        for record in records:
            self._records.setdefault(record.pass_index, []).append(record)
        self.writer = JournalWriter(directory, self._attempt, self._communicator.rank)
        self._pass_index = 0
        #: The number of inputs that have been verified.
        self.input_count = 0
        # The live transient totals: computed ones, and replayed ones with their pass's index.
        self._transient_totals: WeakSet[Kept] = WeakSet()
        self._placeholders: WeakKeyDictionary[Kept, int] = WeakKeyDictionary()
        # Of the passes that have ended since the last commit. Only rank 0 has any.
        self._uncommitted_records: list[Record] = []
        # The indexes of this rank's chunks, by the identity of an input's `starts`.
        self._local_chunks: dict[int, Container[int]] = {}

    def verify_input(self, data: Data, source: object) -> None:
        """Raise `InputError` unless `data`, read from `source`, is the logged input."""
        manifest, index = self._manifest, self.input_count
        stored_version = self._communicator.broadcast(
            manifest and manifest.get_digest_version(index)
        )
        hash_functions = {VERSION: digests.hash_chunk}
        if stored_version == 1:
            hash_functions[1] = migration.hash_chunk_v1
        hasher = _ChunkHasher(hash_functions)
        step = Pass(hasher, {"sums": Sum((len(hash_functions), 4))}, data, "fingerprint")
        sums = self._executor.run_internal_pass(step).sums
        self._local_chunks[id(data.starts)] = hasher.local_keys
        self.input_count += 1
        is_valid = True
        if manifest:
            # Baskets depend on their columns only through their items.
            columns = [*data.columns, *filter(None, [data.label])] if data.items is None else []
            input_digests = {
                version: digests.hash_input(chunk_sum, data.items, columns)
                for version, chunk_sum in zip(hash_functions, sums, strict=True)
            }
            is_valid = manifest.verify_input(index, source, input_digests)
        if not self._communicator.broadcast(is_valid):
            data.note(
                f"This version reads {source} differently from the one that wrote the checkpoint "
                f"{self._directory}, so its passes are computed again."
            )
            self._discard_records(self._pass_index)
        elif manifest:
            manifest.save()

    def run_pass(self, step: Pass, work: Work, stats: PassStats) -> Totals:
        if self._manifest and not self._pass_index and not self.input_count:
            self._manifest.save()
        self.commit()
        log = self._open_log(step, work)
        if log.is_complete:
            stats.resumed = True
            totals = log.replay_totals()
            self._placeholders |= dict.fromkeys(_get_transient(step, totals), self._pass_index)
        else:
            self._require_no_placeholders()
            totals = self._compute_pass(log, work, stats)
        self._pass_index += 1
        return totals

    def commit(self) -> None:
        """Commit the passes that have ended, unless a later one may need a transient total."""
        if self._uncommitted_records and not self._transient_totals:
            self.writer.commit(self._uncommitted_records)
            self._uncommitted_records = []

    def rewind(self, input_count: int) -> None:
        """Prepare for a new `iterate`, before which `input_count` inputs were opened."""
        self._pass_index, self.input_count = 0, input_count
        self._placeholders.clear()

    def _open_log(self, step: Pass, work: Work) -> PassLog:
        """Return the log of the next pass, without its records if they cannot be reused."""
        index, signature = self._pass_index, PassSignature.from_pass(step, work)
        storage, records = self._executor.context.storage, self._records.get(index, [])
        get_local_keys = partial(self._get_local_keys, work.base)
        log = PassLog(
            self._directory, self.writer, storage, index, step, signature, get_local_keys, records
        )
        if records and not self._is_reusable(log):
            self._discard_records(index)
            log.records = []
        return log

    def _is_reusable(self, log: PassLog) -> bool:
        packages = self._packages | {_get_package(log.step.reducer)}
        record = log.select_records()[0]
        logged = record.signature
        if logged.freeride_version is None:
            logged = migration.adapt_signature(logged, log.signature, record.is_complete)
        if log.signature.is_same_pass(logged, packages):
            return log.can_decode(packages)
        if log.signature.is_same_code(logged):
            raise PluginError(
                f"Pass {log.pass_index + 1} is '{log.signature}', but '{logged}' in the checkpoint "
                f"{self._directory}. The plugin has changed, or its iterate is not repeatable."
            )
        return False

    def _require_no_placeholders(self) -> None:
        """Abandon the replay if the next pass might read a transient total that it skipped."""
        if self._pass_index - 1 not in self._records:
            return  # The last pass was computed, and so has passed this check.
        if self._placeholders:
            gc.collect()
        first_index = np.array([min(self._placeholders.values(), default=self._pass_index)])
        self._communicator.allreduce(first_index, "min")
        if first_index[0] < self._pass_index:
            self._discard_records(int(first_index[0]))
            raise ReplayAbandonedError

    def _compute_pass(self, log: PassLog, work: Work, stats: PassStats) -> Totals:
        context = self._executor.context
        if is_resumable(log.step, work):
            commits_progress = not (self._transient_totals or log.step.transient)
            reduction: PassReduction = ResumableReduction(log, work, context, commits_progress)
        else:
            reduction = PassReduction(log.step, work, context)
        totals = self._executor.run_reduction(reduction, stats)
        self._transient_totals.update(_get_transient(log.step, totals))
        if record := log.save_totals(totals):
            self._uncommitted_records.append(record)
            self.commit()
        return totals

    def _discard_records(self, first_index: int) -> None:
        """Drop earlier attempts' records from the pass `first_index` on, for later attempts too."""
        self._records = {
            index: records for index, records in self._records.items() if index < first_index
        }
        if self._manifest:
            discards, attempt = self._manifest.discards, str(self._attempt)
            discards[attempt] = min(discards.get(attempt, first_index), first_index)
            self._manifest.save()

    def _get_local_keys(self, work: Work) -> Container[int]:
        if isinstance(work, Data) and id(work.starts) in self._local_chunks:
            return self._local_chunks[id(work.starts)]
        if isinstance(work, Kept | TaskWork):
            return set(work.keys())
        return {piece.key for piece in work.pieces(None)}


@contextmanager
def open_checkpoint(
    directory: Path, job: JobDescription, plugin: object, executor: PassExecutor, has_budget: bool
) -> Iterator[Checkpointer]:
    """Open or create the checkpoint in `directory`. `has_budget` says that `--memory` was given."""
    resources = executor.context.resources
    with ExitStack() as stack:
        manifest = None
        if executor.communicator.rank == 0:
            manifest = stack.enter_context(closing(Manifest(directory, job, resources)))
            if has_budget:
                manifest.check_budget(resources.budget)
        checkpointer = Checkpointer(directory, manifest, executor, plugin)
        stack.enter_context(closing(checkpointer.writer))
        yield checkpointer
        checkpointer.commit()
        checkpointer.writer.sync()


def _get_package(instance: object) -> str:
    return type(instance).__module__.partition(".")[0]


def _get_transient(step: Pass, totals: Totals) -> list[Kept]:
    values = (getattr(totals, name, None) for name in step.transient)
    return [value for value in values if isinstance(value, Kept)]
