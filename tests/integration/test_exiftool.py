"""`anypool.process` with a real tool, which ignores the end of its stdin."""

import os

import pytest
from support import PATIENCE, run_together
from trees import is_running

import anypool.process
from anypool import CreateError
from anypool.process import Process

EXIFTOOL = ["exiftool", "-stay_open", "True", "-@", "-"]


def ask(tool, *arguments):
    return tool.ask("\n".join([*map(str, arguments), "-execute"]), until="{ready}")


def picture(path, width):
    path.write_bytes(b"P5 %d 1 255 " % width + bytes(width))
    return path


@pytest.fixture(scope="module")
def tools():
    with anypool.process.pool(EXIFTOOL, max_size=2, max_memory=200_000_000) as pool:
        yield pool


def test_each_borrower_gets_the_answer_for_its_own_file(tools, tmp_path):
    def measure(number):
        path = picture(tmp_path / f"Zoë's {number}.pgm", number + 1)
        with tools.acquire(PATIENCE) as tool:
            return ask(tool, "-s3", "-ImageWidth", path)

    assert run_together(12, measure) == [f"{number + 1}\n" for number in range(12)]
    assert tools.stats().destroyed == 0


def test_complaints_that_would_fill_stderr_and_a_request_larger_than_a_pipe(tools, tmp_path):
    missing = [tmp_path / f"missing-{number:0100}.jpg" for number in range(1000)]
    with tools.acquire(PATIENCE) as tool:
        assert "1000 files could not be read" in ask(tool, *missing)
        assert ask(tool, "-echo", "x" * 1_000_000) == "x" * 1_000_000 + "\n"


def test_output_that_is_not_utf_8(tools, tmp_path):
    path = picture(tmp_path / os.fsdecode(b"caf\xe9.pgm"), 1)
    with tools.acquire(PATIENCE) as tool, pytest.raises(UnicodeDecodeError, match="text=False"):
        ask(tool, "-b", "-FileName", path)
    with Process(EXIFTOOL, text=False) as tool:
        assert ask(tool, "-b", "-FileName", path) == b"caf\xe9.pgm"
        tool.close(0)


def test_output_with_no_end(tmp_path):
    endless = [
        "exiftool",
        "-if",
        "print STDOUT 'x' x 65536 while 1",
        picture(tmp_path / "a.pgm", 1),
    ]
    with Process(endless) as tool, pytest.raises(ChildProcessError, match="128 MiB of output"):
        tool.communicate()


def test_a_request_without_its_last_line_times_out(tools):
    with pytest.raises(TimeoutError, match="no output came"), tools.acquire(PATIENCE) as tool:
        tool.ask("-ver", until="{ready}", timeout=0.05)
    assert not is_running(tool.pid)
    with tools.acquire(PATIENCE) as tool:
        assert float(ask(tool, "-ver")) > 12


def test_an_exit_before_ready_is_reported_in_the_tools_own_words():
    pool = anypool.process.pool(["exiftool", "-@", "absent.args"], ready="{ready}", min_idle=1)
    with pytest.raises(CreateError, match=r"status 1 .*Error opening arg file absent\.args"), pool:
        pass
