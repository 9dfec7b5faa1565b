"""What `anypool.process` costs and leaves running, beside processkit-py and a plain Popen."""

import asyncio
import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from statistics import median
from subprocess import PIPE

import processkit
from harness import begin_table, interleave, print_row, ratio, verdict

import anypool.process
from anypool.process import Process

sys.path.append(str(Path(__file__).parents[1] / "python"))
from trees import TOOL_WITH_HELPERS, drop_privileges, is_running, wait_for_sessions

LOOP = asyncio.new_event_loop()  # processkit reads lines only through asyncio
SAYS_READY = ["/bin/sh", "-c", "echo ready; exec cat"]
TOOLS = {
    "`cat`": ["cat"],
    "A Python loop": [sys.executable, "-uc", "import sys\nfor s in sys.stdin: sys.stdout.write(s)"],
}


# Each of these starts a program, and gives its first line.


@contextmanager
def with_anypool(args):
    with Process(args) as process:
        yield process.stdout.readline()


@contextmanager
def with_processkit(args):
    command = processkit.Command(args[0], args[1:]).keep_stdin_open().kill_on_parent_death()
    with command.start() as process:
        yield LOOP.run_until_complete(
            processkit.wait_for_line(process.stdout_lines(), "ready", timeout=30)
        )


@contextmanager
def with_popen(args):
    with subprocess.Popen(args, stdin=PIPE, stdout=PIPE, text=True) as process:
        yield process.stdout.readline()
        process.kill()


STARTERS = {"`Process`": with_anypool, "processkit-py": with_processkit, "`Popen`": with_popen}


def start_up(starter):
    began = time.perf_counter()
    with starter(SAYS_READY):
        return (time.perf_counter() - began) * 1000


def children(pid):
    lists = Path(f"/proc/{pid}/task").glob("*/children")
    return [int(child) for each in lists for child in each.read_text().split()]


def megabytes(pid, field):
    lines = Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field)) / 1000


def added_memory(starter):
    """Of processes other than the program: all that is resident, and what is not shared."""
    with starter(SAYS_READY):
        extra = [pid for pid in children(os.getpid()) if children(pid)]
        return [sum(megabytes(pid, field) for pid in extra) for field in ("Rss:", "Private_Dirty:")]


def own(name):
    """The owner whose death `survivors` arranges."""
    drop_privileges()
    with STARTERS[name](TOOL_WITH_HELPERS) as line:
        print(line.strip(), flush=True)
        sys.stdin.read()


def survivors(name, kill):
    with subprocess.Popen([sys.executable, __file__, name], stdin=PIPE, stdout=PIPE) as owner:
        pids = wait_for_sessions(owner.stdout.readline())
        if kill:
            owner.kill()
    time.sleep(0.5)
    left = list(filter(is_running, pids))
    for pid in left:
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
    return str(len(left))


def compare_starts():
    begin_table(
        "Starting a program, and survivors of a tool and its three helpers",
        "With | Start-up | Resident | Not shared | After close | After SIGKILL of the owner",
    )
    times = interleave(*(partial(start_up, each) for each in STARTERS.values()), rounds=100)
    for (name, starter), own_times in zip(STARTERS.items(), times, strict=True):
        sizes = [f"{size:.1f} MB" for size in added_memory(starter)]
        left = survivors(name, kill=False), survivors(name, kill=True)
        print_row(name, f"{median(own_times):.1f} ms", *sizes, *left)
    added = median(times[0]) - median(times[-1])
    print(f"\nAdded to a start: {verdict(added, ' ms', at_most=10)}")
    print(f"Added memory: {verdict(added_memory(with_anypool)[0], ' MB', at_most=4)}")


def each_of_many(call, times=50):
    began = time.perf_counter()
    for _ in range(times):
        call("a request")
    return (time.perf_counter() - began) / times * 1e6


def compare_requests(name, args):
    with (
        Process(args) as ours,
        subprocess.Popen(args, stdin=PIPE, stdout=PIPE, text=True, bufsize=1) as plain,
    ):

        def bare(request):
            plain.stdin.write(request + "\n")
            return plain.stdout.readline()

        asked, written = interleave(
            partial(each_of_many, ours.ask), partial(each_of_many, bare), rounds=301
        )
    times = ratio(asked, written)
    cells = f"{median(asked):.1f}", f"{median(written):.1f}", f"{times:.2f}x"
    print_row(name, *cells, verdict(times, at_most=1.5))


def time_leases(max_memory):
    with anypool.process.pool(SAYS_READY, ready="ready", max_memory=max_memory) as pool:
        [times] = interleave(partial(each_of_many, lambda _: pool.acquire().release()))
    print_row(f"`max_memory={max_memory}`", f"{median(times):.1f}")


def main():
    compare_starts()
    begin_table("A request, in microseconds", "Tool | `ask` | Write and readline | Ratio | Target")
    cores = os.sched_getaffinity(0)
    for name, args in TOOLS.items():
        compare_requests(name, args)
        os.sched_setaffinity(0, {min(cores)})
        compare_requests(f"{name}, on the caller's core", args)
        os.sched_setaffinity(0, cores)
    begin_table("A lease with its check, in microseconds", "Options | Time")
    time_leases(None)
    time_leases(10**9)


if __name__ == "__main__":
    own(sys.argv[1]) if sys.argv[1:] else main()
