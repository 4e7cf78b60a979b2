"""Time work beside its baseline: warm, interleaved, and by medians."""

import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Row:
    """One line of the speed table. The target is the largest ratio allowed."""

    work: str
    ours: float
    baseline: float
    target: float | None = None
    unit: str = "s"

    @property
    def ratio(self) -> float:
        return self.ours / self.baseline

    def __str__(self) -> str:
        verdict = "" if self.target is None else f"{self.target:.3g}"
        if self.target is not None and self.ratio > self.target:
            verdict += " **missed**"
        ours, baseline = (f"{value:.3g} {self.unit}" for value in (self.ours, self.baseline))
        return f"| {self.work} | {ours} | {baseline} | {self.ratio:.3g} | {verdict} |"


def medians(*jobs: Callable[[], object], repeats: int = 5, warm: bool = True) -> list[float]:
    """The median seconds of each job, taking them in turn so that drift touches all alike."""
    if warm:
        for job in jobs:
            job()
    seconds: list[list[float]] = [[] for _ in jobs]
    for _ in range(repeats):
        for job, taken in zip(jobs, seconds, strict=True):
            start = time.perf_counter()
            job()
            taken.append(time.perf_counter() - start)
    return [statistics.median(taken) for taken in seconds]
