"""Bringing a run's visits up to date: the driver works out which ones lack what, and has that computed."""

import math
from collections import defaultdict, deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from typing import Any

from densedet.errors import DensedetError, IncompleteError
from densedet.pipeline.schedule import GivenUp, Task
from densedet.pipeline.stage import FrameStage, PairStage, Stage, VisitStage, in_order
from densedet.pipeline.store import StoredTable
from densedet.pipeline.visit_tasks import KEY_DIGITS, RECALLED, Step, VisitSpec, VisitTask
from densedet.pipeline.workers import Workers
from densedet.progress import bar
from densedet.threads import THREADS, cores, in_threads

TASK_FRAMES = 512
"""A task ends with the visit that takes it past so many, those of the visits before included."""
_FRAMES_FOR_A_PHOTO = 4
"""Visit stages spend about as long on so many frames as the network does on one."""
Chain = Sequence[VisitSpec]


class VisitDriver:
    def __init__(
        self, stages: Sequence[Stage], tables: Mapping[str, StoredTable], workers: Workers, seconds: dict[str, float]
    ) -> None:
        self._stages, self._tables, self._workers = {stage.name: stage for stage in stages}, tables, workers
        self._pairs: dict[str, set[str]] = defaultdict(set)
        """The stored pairs' keys, by the end that names their second frame."""
        self._seconds = seconds

    def update(self, chains: Sequence[Chain]) -> None:
        """First the stages that need no earlier visit's results, on all visits at once. Then the others, in rounds."""
        stages = [stage for stage in self._stages.values() if isinstance(stage, VisitStage)]
        waiting = {stage.name for stage in stages if any(getattr(each, "chained", 0) for each in in_order([stage]))}
        free = self._lacking(chains, [stage.name for stage in stages if stage.name not in waiting])
        chained = self._lacking(chains, [stage.name for stage in stages if stage.name in waiting])
        total = sum(len(step.visit.contents) for _, steps in free + chained for step in steps)
        with bar("Working on visits", total) as progress:
            for queues in ([(chain, deque([step])) for chain, steps in free for step in steps], chained):
                frames = sum(len(step.visit.contents) for _, steps in queues for step in steps)
                while queues := [(chain, steps) for chain, steps in queues if steps]:
                    tasks = list(self._tasks(queues, frames))
                    with closing(self._workers.run(tasks, frames // _FRAMES_FOR_A_PHOTO, on_cpus=True)) as finished:
                        for done, seconds in in_threads(self._publish, finished):
                            progress.advance(done)
                            for name, own in seconds.items():
                                self._seconds[name] += own

    def prune(self, chains: Sequence[Chain]) -> None:
        """Remove the results of other visits, and of the pairs with a frame that is in none."""
        keys = {visit.key for chain in chains for visit in chain}
        ends = {content[:KEY_DIGITS] for chain in chains for visit in chain for content in visit.contents}
        for stage, table in ((stage, self._tables[name]) for name, stage in self._stages.items()):
            if isinstance(stage, PairStage):
                table.keep_only({key for key in table.places if key[:KEY_DIGITS] in ends and key[KEY_DIGITS:] in ends})
            elif isinstance(stage, VisitStage):
                table.keep_only(keys)

    def _lacking(self, chains: Sequence[Chain], names: list[str]) -> list[tuple[Chain, deque[Step]]]:
        def steps(chain: Chain) -> Iterator[Step]:
            for before, visit in zip([None, *chain], chain, strict=False):
                if lacking := tuple(name for name in names if visit.key not in self._tables[name]):
                    yield Step(visit, before, lacking)

        return [(chain, deque(steps(chain))) for chain in chains]

    def _tasks(self, queues: list[tuple[Chain, deque[Step]]], frames: int) -> Iterator[VisitTask]:
        """One round's, which takes from each queue its next steps. No queue's are in two tasks."""
        for name in (name for name, stage in self._stages.items() if isinstance(stage, PairStage)):
            for key in self._tables[name].places:
                self._pairs[key[KEY_DIGITS:]].add(key)
        workers, _ = self._workers.capacity(frames // _FRAMES_FOR_A_PHOTO, on_cpus=True)
        most = min(frames / (4 * workers), TASK_FRAMES)  # small enough for the workers to finish together
        steps: list[Step] = []
        chains, size = [], 0
        for number, (chain, queue) in enumerate(queues, 1):
            chains.append(chain)
            size += len(queue[0].before.contents) if queue[0].before else 0
            while queue:
                steps.append(queue.popleft())
                if (size := size + len(steps[-1].visit.contents)) >= most:
                    break
            if size >= most or number == len(queues):
                # A task with a large share of the frames gets that share of the cores.
                share = sum(len(step.visit.contents) for step in steps) * min(cores(), THREADS) / max(frames, 1)
                yield self._task(steps, chains, max(math.ceil(share - 0.1), 1))
                steps, chains, size = [], [], 0

    def _task(self, steps: list[Step], chains: list[Chain], threads: int) -> VisitTask:
        lacking = [self._stages[name] for name in {name for step in steps for name in step.stages}]
        needed = [*lacking, *(each for stage in lacking for each in stage.inputs)]
        needed += [each for stage in needed if isinstance(stage, PairStage) for each in stage.inputs]
        visits = {visit.key: visit.contents for step in steps for visit in step.visits}
        contents = [content for own in visits.values() for content in own]
        pairs = [key for step in steps for end in step.visit.contents for key in self._pairs.get(end[:KEY_DIGITS], ())]
        recalls = any(RECALLED in stage.columns for stage in needed)
        history = [visit for chain in chains if recalls for visit in chain]
        stored, older = {}, {}
        for name, stage in {stage.name: stage for stage in needed}.items():
            keys = contents if isinstance(stage, FrameStage) else pairs if isinstance(stage, PairStage) else visits
            stored[name] = self._tables[name].select([key for key in keys if key in self._tables[name]])
            if isinstance(stage, FrameStage):
                older[name] = self._tables[name].select([content for visit in history for content in visit.contents])
            elif isinstance(stage, VisitStage):
                older[name] = self._tables[name].select([visit.key for visit in history if visit.key not in visits])
        return VisitTask(steps, stored, history, older, threads)

    def _publish(self, finished: tuple[Task, Any]) -> tuple[int, dict[str, float]]:
        """Returns the task's frames, and its seconds by stage."""
        task, result = finished
        assert isinstance(task, VisitTask)
        if isinstance(result, GivenUp):
            raise IncompleteError(f"A visit could not be worked out: {result.cause}. The photos' results are kept.")
        if isinstance(result, DensedetError):
            raise result
        for name, rows in result[0].items():
            self._tables[name].add(rows)
        return sum(len(step.visit.contents) for step in task.steps), result[1]
