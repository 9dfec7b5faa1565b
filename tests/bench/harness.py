"""Runs contestants in turn, and prints medians and ratios. The machine is noisy, so a figure means
something only beside a peer's from the same run."""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from statistics import median


def interleave(*contestants: Callable[[], object], rounds: int = 9) -> list[list]:
    """Each contestant's result in each round, after one round of warming up."""
    results = [[contestant() for contestant in contestants] for _ in range(rounds + 1)]
    return [list(own) for own in zip(*results[1:], strict=True)]


def ratio(ours: list[float], theirs: list[float]) -> float:
    """The median over the rounds, so that a slow spell weighs on both sides."""
    return median(a / b for a, b in zip(ours, theirs, strict=True))


def verdict(
    figure: float, unit: str = "x", *, at_least: float | None = None, at_most: float | None = None
) -> str:
    if at_least is not None:
        return f"at least {at_least:g}{unit}: {'met' if figure >= at_least else 'MISSED'}"
    return f"at most {at_most:g}{unit}: {'met' if figure <= at_most else 'MISSED'}"


def print_row(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def begin_table(title: str, columns: str) -> None:
    """In Markdown, for docs/internals/performance.md. `columns` has " | " between their names."""
    print(f"\n{title}\n\n| {columns} |\n|---|{'--:|' * columns.count('|')}")


def microseconds(rates: list[float]) -> str:
    """Rates are turns a second."""
    return f"{1e6 / median(rates):.2f}"


def begin_comparison(title: str) -> None:
    begin_table(
        f"{title}, in microseconds a lease",
        "Load | anypool | Peer | Its time | Throughput | Target",
    )


def compare_rates(
    load: str, ours: list[float], peer: str, theirs: list[float], target: float | None = None
) -> None:
    """One row of a comparison."""
    times = ratio(ours, theirs)
    judged = verdict(times, at_least=target) if target else ""
    shown = f"{times:.1f}x" if times >= 1 else f"{times:.2f}x"
    print_row(load, microseconds(ours), peer, microseconds(theirs), shown, judged)


@dataclass
class Round:
    turns: list[int]
    """Of each thread."""
    seconds: float

    @property
    def rate(self) -> float:
        return sum(self.turns) / self.seconds

    @property
    def fairness(self) -> float:
        return min(self.turns) / max(self.turns)


def run_threads(batch: Callable[[], int], threads: int, seconds: float = 0.25) -> Round:
    """Each thread calls `batch`, which returns how many turns it took, until the time is up.

    The calling thread is one of them. New threads tend to take the cores in turn, so with one for
    each round, a contestant could have the slower core every time.
    """
    turns = [0] * threads
    times = []
    ready = threading.Barrier(threads, action=lambda: times.append(time.perf_counter()))

    def work(number: int) -> None:
        ready.wait()
        deadline = times[0] + seconds
        while time.perf_counter() < deadline:
            turns[number] += batch()

    workers = [threading.Thread(target=work, args=(number,)) for number in range(1, threads)]
    for worker in workers:
        worker.start()
    work(0)
    for worker in workers:
        worker.join()
    return Round(turns, time.perf_counter() - times[0])
