"""`anypool.process`: requests, failures and the pool. test_process_trees.py has the descendants."""

import asyncio
import os
import pickle
import signal
import sys
import threading
import tracemalloc
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import pytest
from support import ONE_CREATE, PATIENCE, destroyed_by, in_thread, of_kind, use, wait_until

import anypool.process
from anypool import AsyncPool, CreateError
from anypool.process import Process

# In a virtual environment on Windows, sys.executable is a launcher with a pid of its own.
PYTHON = [sys._base_executable, "-IS"]
TOOL = [*PYTHON, Path(__file__).parent / "programs/tool.py"]
SLEEP = "time.sleep(600)"
ECHO = "import os\nwhile data := os.read(0, 4096): os.write(1, data)"
MEGABYTES = 3_000_000

start = partial(Process, TOOL, ready="is ready", start_timeout=PATIENCE)
make_pool = partial(anypool.process.pool, TOOL, ready="is ready", **ONE_CREATE)


def python(code, **arguments):
    return Process([*PYTHON, "-c", code], **arguments)


@pytest.fixture
def tool():
    process = start()
    yield process
    process.close(0)


def test_each_request_gets_its_own_answer(tool):
    assert tool.ask("print(os.getpid())") == str(tool.pid)
    assert tool.ask("print()") == ""
    assert tool.ask("print('Zoë')".encode(), timeout=None) == "Zoë"
    assert (tool.is_alive(), tool.returncode) == (True, None)


def test_the_line_end_after_a_marker_is_no_part_of_the_next_answer(tool):
    assert tool.ask("print('a\\nb\\nEND')", until="END") == "a\nb\n"
    assert tool.ask("say(b'cEND')", until="END") == "c"
    assert tool.ask("say(b'\\r\\n\\nd\\n> ')", until="> ") == "\nd\n"
    assert tool.ask("print()") == ""


def test_a_marker_or_a_line_end_may_come_in_pieces(tool):
    slowly = "for byte in b'a\\r\\nbEND\\r\\n': say(bytes([byte])); time.sleep(0.005)"
    assert [tool.ask(slowly, until="END") for _ in range(2)] == ["a\nb"] * 2


def test_the_files_and_ask_take_turns_and_lose_nothing(tool):
    assert tool.ask("say(b'1\\n2\\n3\\n')") == "1"
    assert tool.stdout.readline() == "2\n"
    assert tool.ask("pass") == "3"
    tool.stdin.write(f"print(len('{'x' * MEGABYTES}'))\n")
    tool.stdin.close()
    assert tool.stdout.read() == f"{MEGABYTES}\n"


def test_output_that_is_not_utf_8_is_an_error_that_spoils_no_later_answer(tool):
    with pytest.raises(UnicodeDecodeError, match="pass text=False") as caught:
        tool.ask("say(b'caf\\xe9\\n')")
    assert caught.value.object == b"caf\xe9"
    assert tool.ask("print(1)") == "1"


def test_without_text_every_byte_comes_as_it_is():
    with start(text=False) as tool:
        assert tool.ask("say(b'\\xff\\r\\n\\0')", until=b"\0") == b"\xff\r\n"
        assert tool.communicate(b"say(b'\\n\\xfe')") == b"\n\xfe"


def test_a_request_larger_than_a_pipe_is_answered_while_it_is_written():
    request = "x" * MEGABYTES
    with python(ECHO) as echo:
        assert echo.ask(request) == request
        assert echo.ask(f"first\n{request}") == "first"
        assert echo.communicate(request) == f"{request}\n{request}"
        assert echo.returncode == 0


def test_a_program_may_close_its_stdout_and_go_on_reading():
    code = f"import os, sys; os.close(1); os._exit(len(sys.stdin.read()) == {MEGABYTES} and 7)"
    with python(code) as process:
        assert (process.communicate("x" * MEGABYTES), process.returncode) == ("", 7)


def test_communicate_gives_the_output_of_a_program_that_has_already_failed():
    with python("print('so far'); raise SystemExit(3)") as process:
        wait_until(lambda: process.returncode == 3)
        assert process.communicate("x" * MEGABYTES) == "so far\n"
        with pytest.raises(ChildProcessError, match="exited with status 3"):
            process.communicate()


@pytest.mark.needs("signals")
def test_communicate_does_not_take_a_crash_for_the_end_of_the_output(tool):
    with pytest.raises(ChildProcessError, match=r"ended by signal 9 \(Killed"):
        tool.communicate("print('half'); os.kill(os.getpid(), 9)")


@pytest.mark.parametrize("call", [Process.ask, Process.communicate])
def test_a_timeout_kills_the_program_and_quotes_its_stderr(tool, call):
    tool.ask("print('thinking', file=sys.stderr, flush=True); print()")
    with pytest.raises(TimeoutError, match=r"after 0\.05 s.*does it flush.*ended with 'thinking'"):
        call(tool, SLEEP, timeout=0.05)
    assert not tool.is_alive()
    with pytest.raises(ChildProcessError, match=r"was killed after 0\.05 s"):
        tool.ask("print(1)")


def test_a_timeout_holds_for_a_request_that_is_never_read(tool):
    tool.ask(f"print(); {SLEEP}")
    with pytest.raises(TimeoutError, match="had not read all of its input"):
        tool.ask("x" * MEGABYTES, timeout=0.05)


def test_a_death_is_reported_with_the_end_of_a_flood_of_stderr(tool):
    assert tool.ask(f"sys.stderr.write('x' * {MEGABYTES}); print(1)") == "1"
    with pytest.raises(ChildProcessError, match=r"status 1 before.*x{500}.*last words'$") as caught:
        tool.ask("sys.exit('last words')", timeout=None)
    assert len(str(caught.value)) < 1200
    assert (tool.is_alive(), tool.returncode, tool.memory()) == (False, 1, 0)


@pytest.mark.parametrize("call", [Process.ask, Process.communicate])
def test_output_with_no_end_is_refused_in_bounded_memory(tool, call):
    tracemalloc.start()
    try:
        with pytest.raises(ChildProcessError, match="after 128 MiB of output"):
            call(tool, "while True: say(b'x' * 65536)", timeout=None)
        left, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 160 * 2**20
    assert left < 2**20
    assert not tool.is_alive()


@pytest.mark.needs("signals")
def test_ctrl_c_kills_the_program_so_that_nobody_reads_its_late_answer(tool):
    with pytest.raises(KeyboardInterrupt):
        tool.ask(f"os.kill({os.getpid()}, {signal.SIGINT}); {SLEEP}")
    assert not tool.is_alive()


def test_close_ends_another_threads_request(tool, tmp_path):
    asking = in_thread(tool.ask, f"os.mkdir({str(tmp_path / 'begun')!r}); {SLEEP}")
    wait_until((tmp_path / "begun").exists)
    tool.close(0)
    with pytest.raises(ChildProcessError, match="has been closed"):
        asking.result(PATIENCE)


def test_close_lets_a_program_end_by_itself(tool):
    tool.close(PATIENCE)
    tool.close()
    assert tool.returncode == 0


@pytest.mark.needs("signals")
def test_close_sends_sigterm_and_then_sigkill(tool):
    with start() as deaf:
        deaf.ask(f"import signal; signal.signal(15, signal.SIG_IGN); print(); {SLEEP}")
        deaf.close(0.02)
    tool.ask(f"print(); {SLEEP}")
    tool.close(0.02)
    assert (tool.returncode, deaf.returncode) == (-signal.SIGTERM, -signal.SIGKILL)


def test_a_process_outlives_the_thread_that_started_it():
    started = []
    thread = threading.Thread(target=lambda: started.append(start()))
    thread.start()
    thread.join()
    with started[0] as tool:
        assert tool.ask("time.sleep(0.05); print(1)") == "1"


def test_cwd_and_env_reach_the_program(tmp_path):
    with start(cwd=tmp_path, env=os.environ | {"WORD": "a b;$c"}) as tool:
        assert tmp_path.samefile(tool.ask("print(os.getcwd())"))
        assert tool.ask("print(os.environ['WORD'])") == "a b;$c"


def test_what_is_missing_is_named(tmp_path):
    for missing in "no-such-program", tmp_path / "absent":
        with pytest.raises(FileNotFoundError) as caught:
            Process(missing)
        assert caught.value.filename == str(missing)
    with pytest.raises(OSError, match="absent"):
        start(cwd=tmp_path / "absent")


def test_a_command_line_in_one_string_is_shown_as_a_list():
    with pytest.raises(FileNotFoundError, match=r"Give a list: \['grep', '-e', 'a b'\]"):
        Process("grep -e 'a b'")


def test_a_script_that_needs_a_shell_is_not_given_to_one(tmp_path):
    script = tmp_path / "script.bat"
    script.write_text("echo hello\n")
    script.chmod(0o755)
    with pytest.raises((OSError, ValueError), match=r"Exec format error|needs a shell"):
        Process(script)


@pytest.mark.parametrize(
    ("greeting", "ready"),
    [("up\n", "up"), ("up\n", "up\n"), ("v1\nup on 80\n", "up"), ("v1\n> ", "> "), ("$", "$")],
)
def test_ready_takes_its_own_line_and_no_more(greeting, ready):
    more = "next\n" * greeting.endswith("\n")
    with python(
        f"import os; os.write(1, {(greeting + more).encode()})\n{ECHO}", ready=ready
    ) as echo:
        assert echo.communicate("last") == f"{more}last"


def test_a_start_fails_if_ready_does_not_come():
    with pytest.raises(ChildProcessError, match=r"status 1 before it wrote 'up'.*'bad flag'"):
        python("raise SystemExit('bad flag')", ready="up")
    with pytest.raises(TimeoutError, match="before it wrote 'up'"):
        python("input()", ready="up", start_timeout=0.05)


@pytest.mark.parametrize("make", [Process, anypool.process.pool])
@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        ({"args": []}, "args must name a program"),
        ({"args": None}, "args must be a list"),
        ({"args": ["sleep", 5]}, "each item of args must be a string or a path, not int"),
        ({"ready": ""}, "ready must not be empty"),
        ({"ready": True}, "ready must be a string or bytes, not bool"),
        ({"start_timeout": -1}, "start_timeout must be zero or more"),
        ({"env": {"PORT": 80}}, r"env\['PORT'\] must be a string, not int"),
        ({"cwd": 1}, "cwd must be a string or a path"),
        ({"text": "utf-8"}, "text must be True or False"),
    ],
)
def test_a_bad_argument_is_refused_at_once_by_name(make, mistake, message):
    with pytest.raises((TypeError, ValueError), match=message):
        make(**{"args": TOOL} | mistake)


def test_a_bad_request_does_the_process_no_harm(tool):
    for name, value in ("request", 1), ("until", ""), ("timeout", "5"), ("timeout", float("nan")):
        with pytest.raises((TypeError, ValueError), match=f"{name} must"):
            tool.ask(**{"request": "print(0)", name: value})
    assert tool.ask("print(1)") == "1"


@pytest.mark.parametrize(
    ("request_", "complaint"),
    [
        ("print(); sys.exit(5)", "exited with status 5"),
        ("kept = b'x' * 100_000_000; print()", "max_memory is 90,000,000"),
        ("say(b'one\\ntwo\\n')", "its last borrower did not read"),
    ],
)
def test_an_unfit_process_is_not_lent_even_to_a_caller_who_is_waiting(request_, complaint, events):
    with make_pool(max_size=1, max_memory=90e6, on_event=events.append) as pool:
        with pool.acquire(PATIENCE) as first:
            waiter = in_thread(use, pool)
            wait_until(lambda: pool.stats().waiting)
            first.ask(request_)
            if "exit" in request_:
                wait_until(lambda: not first.is_alive())
        second = waiter.result(PATIENCE)
        assert second is not first
        assert use(pool) is second
        assert destroyed_by(pool) == {"invalid": 1}
        wait_until(lambda: any(complaint in each.message for each in events))
    assert not of_kind(events, "destroy_failed")


def test_a_pool_says_why_it_cannot_start_a_process():
    with pytest.raises(CreateError, match="no-such-program"):
        anypool.process.pool("no-such-program", min_idle=1).__enter__()
    with pytest.raises(CreateError, match="max_memory is 200"), make_pool(max_memory=200) as pool:
        use(pool)


def test_a_pool_runs_the_users_check_too():
    with make_pool(validate=lambda tool: tool.ask("print('spoilt' in dir())") == "False") as pool:
        with pool.acquire(PATIENCE) as first:
            first.ask("spoilt = print()")
        assert use(pool) is not first


def ask_for_pid(pool):
    with pool.acquire(PATIENCE) as tool:
        return tool.ask("print(os.getpid())")


def test_a_pool_pickles():
    with make_pool(env=os.environ, max_memory=10**9) as pool:
        assert pickle.loads(pickle.dumps(pool)) is pool
        with ProcessPoolExecutor(1, get_context("spawn")) as executor:
            [theirs] = set(executor.map(ask_for_pid, [pool] * 3))
        assert ask_for_pid(pool) != theirs


def test_an_async_pool_closes_a_process_whose_borrower_was_cancelled():
    async def main():
        async with AsyncPool(start, validate=Process.is_alive) as pool:
            with pytest.raises(TimeoutError):
                async with pool.acquire(PATIENCE) as tool, asyncio.timeout(0.05):
                    await asyncio.to_thread(tool.ask, SLEEP, timeout=None)
            async with pool.acquire(PATIENCE) as other:
                assert await asyncio.to_thread(other.ask, "print(1)") == "1"
        return tool, other

    assert not any(process.is_alive() for process in asyncio.run(main()))
