"""Figures for a whole service: real processes that share a directory, and its files."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
from contextlib import ExitStack, closing
from pathlib import Path
from urllib.request import urlopen

import pytest
from support import PATIENCE, in_thread, wait_until

from anypool._metrics import add_up
from anypool._reporting import directory as slots

HERE = Path(__file__).parent
SAMPLE = HERE.parent / "data/stats-format-1/anypool-0.stats"


class Member:
    """Call it with statements, which "; " separates. It gives the value of the last."""

    def __init__(self, environment):
        command = [sys.executable, "-Wignore::DeprecationWarning", "programs/service_member.py"]
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        environment = os.environ | {name: str(value) for name, value in environment.items()}
        self.process = subprocess.Popen(command, cwd=HERE, env=environment, text=True, **pipes)

    def __call__(self, code):
        print(json.dumps(code), file=self.process.stdin, flush=True)
        answer = self.process.stdout.readline()
        assert answer, self.process.stderr.read()
        return json.loads(answer)

    def db(self, *series):
        figures = self("figures()").get("db", {})
        return [figures.get(name) for name in series]

    def exit(self):
        assert (self.process.communicate(timeout=PATIENCE)[1], self.process.returncode) == ("", 0)

    def close(self):
        with self.process:
            self.process.kill()


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "not" / "yet" / "thére"


@pytest.fixture
def member(folder):
    with ExitStack() as members:
        yield lambda **environment: members.enter_context(
            closing(Member(environment or {"ANYPOOL_STATS_DIR": folder}))
        )


def published(folder, series="acquired", pool="db"):
    """As a reader finds it, with no process asked to publish."""
    found = slots.read_slots(folder).values()
    return add_up(slot.totals for slot in found).get(pool, {}).get(series)


def test_each_process_reports_all_and_a_dead_one_leaves_only_the_gauges(member, folder):
    first, second, third = member(), member(), member()
    first("use(2); lease = pool.acquire(); None")
    second("use(4)"), third("use(8)")
    wait_until(lambda: published(folder) == 15)
    series = "acquired", "created", "max_size", "resources:in_use"
    assert first.db(*series) == second.db(*series) == third.db(*series) == [15, 3, 12, 1]

    first.close()
    second("use(16)")
    second.exit()
    assert third.db(*series, "destroyed:closed") == [31, 3, 4, 0, 1]
    assert [each["pid"] for each in third("overview()")["processes"]] == [third("os.getpid()")]


def test_the_longest_lease_is_the_longest_of_any_process(member):
    first, second = member(), member()
    for each, age in (first, 5), (second, 7):
        each(
            "from anypool.testing import ManualClock; clock = ManualClock(); "
            "slow = anypool.Pool(io.StringIO, name='db', clock=clock); lease = slow.acquire(); "
            f"clock.advance({age}); figures()"
        )
    assert first.db("longest_lease") == [7]


def test_the_json_keeps_its_fields_and_has_every_process_and_the_totals(member):
    first, second, gone = member(), member(), member()
    gone("use(4)"), gone.exit(), first("use(1); figures()"), second("use(2)")
    overview = second("overview()")
    assert list(overview) == ["processes", "totals", "host", "pid", "time", "pools"]
    assert {" ".join(process) for process in overview["processes"]} == {"host pid time pools"}
    leases = {each["pid"]: each["pools"][0]["stats"]["acquired"] for each in overview["processes"]}
    assert leases == {first("os.getpid()"): 1, overview["pid"]: 2}

    totals, [own] = overview["totals"]["db"], overview["pools"]
    assert (totals["acquired"], totals["destroyed"], totals["destroyed_by"]["closed"]) == (7, 1, 1)
    assert totals.keys() < own["stats"].keys()
    assert sum(bucket["count"] for bucket in totals["wait_histogram"]) == totals["waited"] == 3
    bounds = [[each["up_to"] for each in one["wait_histogram"]] for one in (totals, own["stats"])]
    assert bounds[0] == bounds[1]


def test_without_a_directory_nothing_is_imported_or_written(member, tmp_path):
    alone = member(ANYPOOL_STATS_DIR="", PROMETHEUS_MULTIPROC_DIR=tmp_path)
    assert alone("use(); [name for name in sys.modules if '_reporting' in name]") == []
    alone.exit()
    assert list(tmp_path.iterdir()) == []

    alone = member(ANYPOOL_STATS_DIR="")
    overview = alone("use(); overview()")
    assert not alone("'anypool._reporting.publisher' in sys.modules")
    assert overview.pop("totals") is None
    assert overview.pop("processes") == [overview]


@pytest.mark.parametrize("code", ["import anypool.monitor; use()", "use(); import anypool.monitor"])
def test_prometheuss_directory_serves_a_process_that_imports_the_monitor(member, tmp_path, code):
    worker = member(PROMETHEUS_MULTIPROC_DIR=tmp_path)
    worker(f"{code}; None")
    wait_until(lambda: published(tmp_path) == 1)


def test_its_own_variable_comes_first_and_may_be_set_late_and_in_quotes(member, folder, tmp_path):
    worker = member(PROMETHEUS_MULTIPROC_DIR=tmp_path)
    value = f'"{folder}" '
    worker(f"import anypool.monitor; os.environ['ANYPOOL_STATS_DIR'] = {value!r}; use()")
    worker.exit()
    assert (published(folder), published(tmp_path)) == (1, None)


def test_pools_that_close_or_are_collected_between_two_writes_are_counted(member):
    worker = member()
    worker("use(); [use_once('db') for _ in range(20)]")
    worker("use(5, anypool.Pool(io.StringIO, name='db')); import gc; gc.collect()")
    wait_until(lambda: worker.db("acquired", "destroyed:closed", "max_size") == [26, 21, 4])


def test_an_async_pool_is_counted_once_though_it_outlives_its_loops(member):
    worker = member()
    worker(
        "import asyncio; tasks = anypool.AsyncPool(io.StringIO, name='db'); "
        "async def borrow():\n async with tasks.acquire(): pass; None"
    )
    for loops in 1, 2, 3:
        worker("asyncio.run(borrow())")
        assert worker.db("acquired", "created") == [loops, loops]


def test_closing_the_last_pool_publishes_for_a_process_that_skips_its_exit_handlers(member, folder):
    worker = member()
    worker("use(); figures(); use(2); pool.close()")
    worker.close()
    assert published(folder) == 3


@pytest.mark.needs("fork")
def test_a_forked_child_publishes_only_its_own_counts(member, folder):
    parent = member()
    parent("use(100); use_once('db'); in_child(lambda: None); in_child(lambda: use(2)); figures()")
    parent("in_child(lambda: (use(4), figures(), in_child(lambda: use(8))))")
    assert parent.db("acquired", "max_size") == [115, 4]


@pytest.mark.needs("fork")
def test_a_child_does_not_keep_its_dead_parent_in_the_gauges(member):
    parent, reader = member(), member()
    child = parent("use(); figures(); import signal; os.fork() or signal.pause()")
    try:
        assert reader.db("max_size") == [8]
        parent.close()
        assert reader.db("acquired", "max_size") == [1, 4]
    finally:
        os.kill(child, signal.SIGKILL)


@pytest.mark.needs("fork")
def test_no_reader_sees_a_total_fall_while_workers_come_and_go_and_no_file_is_added(member, folder):
    parents = [member() for _ in range(3)]
    work = "import anypool.monitor; [in_child(lambda: (use(), figures(), use())) for _ in range(8)]"
    churns = [in_thread(parent, work) for parent in parents]

    def watch():
        last = {}
        while not all(churn.done() for churn in churns):
            now = add_up(slot.totals for slot in slots.read_slots(folder).values()).get("db", {})
            assert [series for series in last if now[series] < last[series]] == []
            last = now

    for each in in_thread(watch), in_thread(watch), *churns:
        each.result(3 * PATIENCE)
    assert published(folder) == 48
    # A reader that is testing a lock can make a new worker pass over a free slot.
    assert len(list(folder.glob("*.stats"))) <= len(parents) + 2 * 3


def test_a_process_that_is_killed_as_it_writes_leaves_its_earlier_totals(member, folder):
    victim = member()
    victim("use(3); figures()")
    victim.close()
    (folder / "anypool-0.draft").write_bytes(SAMPLE.read_bytes()[:100])
    heir = member()
    assert heir("use(); figures()['db']['acquired'], warnings") == [4, []]
    heir.exit()
    assert sorted(path.name for path in folder.iterdir()) == ["anypool-0.lock", "anypool-0.stats"]


def test_only_the_latest_of_the_names_that_no_process_has_are_kept(member, folder):
    worker, kept = member(), slots.UNUSED_NAMES_KEPT
    worker("use(); [(anypool.Pool(str, name=f'job-{n:03}'), figures()) and 0 for n in range(130)]")
    expected = {"db", *(f"job-{number:03}" for number in range(130 - kept, 130))}
    assert worker("import gc; gc.collect(); figures()").keys() == expected
    assert slots.read_slots(folder)[folder / "anypool-0.stats"].totals.keys() == expected


@pytest.mark.needs("fork")  # Windows cannot remove a file that is open
def test_when_the_directory_is_emptied_the_totals_start_again_and_none_counts_twice(member, folder):
    first, second = member(), member()
    first("use(8); figures()"), second("use(16); figures()")
    folder.rename(folder.with_name("old"))
    second("use(); figures()"), first("use(2)")
    assert first.db("acquired", "max_size") == [3, 8]


def test_the_files_are_private_and_hold_no_resource_key_or_password(member, folder):
    worker = member()
    worker(
        "os.umask(0); keyed = anypool.KeyedPool(str.upper, str, reset=int, name='db'); "
        "keyed.acquire('postgres://app:sesame@db').release(); use()"
    )
    wait_until(lambda: worker("overview()['pools'][1]['errors']"))
    worker("figures()")
    text = (folder / "anypool-0.stats").read_text()
    assert "POSTGRES://APP:***@DB" in text
    assert not re.search("(?i:sesame)|postgres|StringIO", text)
    worker.exit()
    if sys.platform != "win32":
        assert [path.stat().st_mode & 0o77 for path in (folder, *folder.iterdir())] == [0, 0, 0]


def test_format_1_is_read_and_added_to(member, folder):
    folder.mkdir(parents=True)
    shutil.copy(SAMPLE, folder)
    lock = slots.claim_slot(folder)  # in place of the process that wrote it
    reader = member()
    assert reader.db("acquired", "resources:in_use", "destroyed:discarded") == [12, 1, 1]
    [theirs] = [each for each in reader("overview()")["processes"] if each["host"] == "web-1"]
    assert theirs["pools"][0]["health"]["message"] == "All is well: 1 of 4 in use."
    lock.release()
    heir = member()
    assert heir("use(); figures()['db']['acquired'], warnings") == [13, []]
    assert len(list(folder.glob("*.stats"))) == 2


def test_damaged_and_unknown_files_are_skipped_with_one_warning_each(member, folder):
    good = SAMPLE.read_bytes()
    bad = [
        good.replace(b"stats 1", b"stats 2"),
        b"",
        good[:-9],
        b"\xff" * 99,
        b"anypool-stats 1 00000000",
    ]
    bad.append(good.replace(b'"acquired":12', b'"acquired":92'))
    folder.mkdir(parents=True)
    for number, data in enumerate(bad):
        (folder / f"anypool-{number}.stats").write_bytes(data)
    (folder / "anypool-9.stats").mkdir()
    (folder / "counter_7.db").write_bytes(b"not ours")
    worker = member()
    assert worker("use(); figures(); overview(); figures()['db']['acquired']") == 1
    assert sorted(re.sub(r".*anypool-", "", warning) for warning in worker("warnings")) == [
        "0.stats' are skipped: it has format 2, and this release reads format 1",
        *(f"{number}.stats' are skipped: it is damaged" for number in range(1, 6)),
        "9.stats' are skipped: it is not a file",
    ]
    assert (folder / "anypool-0.stats").read_bytes() == bad[0]


def test_a_directory_that_cannot_be_made_fails_no_lease_and_loses_no_count(member, tmp_path):
    (tmp_path / "not").write_text("a file")
    worker = member()
    worker("use(3)")
    assert worker.db("acquired", "max_size") == worker.db("acquired", "max_size") == [None, 4]
    assert len(worker("overview()")["processes"]) == 1
    assert sum("cannot publish figures in" in warning for warning in worker("warnings")) == 1
    (tmp_path / "not").unlink()
    assert worker.db("acquired") == [3]


@pytest.mark.needs("rlimit")
def test_while_writes_fail_no_total_falls_and_afterwards_none_is_lost(member):
    worker, other = member(), member()
    worker("use(2); figures(); from resource import RLIMIT_FSIZE, setrlimit; None")
    worker("setrlimit(RLIMIT_FSIZE, (100, -1)); use(4)")
    assert worker.db("acquired") == other.db("acquired") == [2]
    [warning] = worker("warnings")
    assert warning.endswith("File too large")
    worker("setrlimit(RLIMIT_FSIZE, (-1, -1))")
    assert worker.db("acquired") == other.db("acquired") == [6]


def test_a_file_that_cannot_be_read_just_now_leaves_a_gap_and_not_a_fall(member):
    worker, other = member(), member()
    worker("use(2); figures()"), other("use(4); figures()")
    worker(
        "from pathlib import Path; read = Path.read_bytes; "
        "Path.read_bytes = lambda path: os.close(-1) if '-1.' in path.name else read(path); None"
    )
    assert worker.db("acquired") == [None]
    worker("Path.read_bytes = read; None")
    assert worker.db("acquired") == [6]


def test_the_command_serves_the_directory_and_writes_nothing(member, folder):
    worker = member()
    worker("use(3); figures()")
    command = [sys.executable, "-m", "anypool.monitor", folder, "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as monitor:
        try:
            url = re.search(rb"http://127\.0\.0\.1:\d+/", monitor.stdout.readline())[0].decode()
            with urlopen(f"{url}?format=json", timeout=PATIENCE) as response:
                overview = json.load(response)
        finally:
            monitor.kill()
    assert [process["pid"] for process in overview["processes"]] == [worker("os.getpid()")]
    assert (overview["totals"]["db"]["acquired"], overview["pools"]) == (3, [])
    assert list(folder.glob("*.lock")) == [folder / "anypool-0.lock"]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ([], "give the directory that ANYPOOL_STATS_DIR names"),
        (["missing"], "cannot read .*missing: "),
        ([".", "--port=70000"], "port must be from 0 to 65535, not 70000"),
    ],
)
def test_the_command_says_what_is_wrong(tmp_path, arguments, words):
    command = [sys.executable, "-m", "anypool.monitor", *arguments]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=PATIENCE)
    assert result.returncode == 2
    assert re.search(f"error: {words}", result.stderr)
