"""anypool.native with SQLite, hiredis, and a library of its own that shows how it was called."""

import ctypes
import gc
import pickle
import sys
import threading
import weakref
from pathlib import Path

import cffi
import pytest
import widgets
from capped import new_cap, rival
from footprint import footprint
from processes import running
from servers import Redis
from support import (
    PATIENCE,
    destroyed_by,
    fill,
    no_threads,
    run_together,
    use,
    wait_for_stats,
    wait_until,
)
from test_docs import examples, promised_output, run
from thread_states import others_are_asleep
from widgets import CHECKED, FREED, MADE, ON_PYTHON_THREAD, WITH_GIL

import anypool
from anypool import native
from anypool.native import HANDLE, OUT, Call, Field


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    return widgets.build_library(tmp_path_factory.mktemp("abi"))


@pytest.fixture(scope="module", params=["abi", "api"])
def binding(request, library, tmp_path_factory):
    if request.param == "abi":
        return widgets.in_abi_mode(library)
    return widgets.in_api_mode(tmp_path_factory.mktemp("api"))


@pytest.fixture
def ffi(binding):
    return binding[0]


@pytest.fixture
def lib(binding):
    return binding[1]


@pytest.fixture
def make_pool(ffi, lib):
    """Every widget must have been freed once, and none made or freed on a Python thread."""
    pools = []

    def make(constructor=lib.widget_new, args=(b"w",), **options):
        pools.append(native.pool(ffi, constructor, args, **{"destroy": lib.widget_free} | options))
        return pools[-1]

    yield make
    assert all(pool.close() for pool in pools)
    assert lib.count(MADE) == lib.count(FREED)
    assert lib.count(ON_PYTHON_THREAD) == lib.count(WITH_GIL) == 0


def name_of(ffi, pool):
    with pool.acquire() as widget:
        assert ffi.typeof(widget) is ffi.typeof("widget *")
        return ffi.string(widget.name).decode()


def test_a_string_is_bytes_or_text_or_a_path_or_cdata(ffi, make_pool):
    for name in (b"n\xc3\xa9", "né", Path("né"), ffi.new("char[]", "né".encode())):
        assert name_of(ffi, make_pool(args=[name])) == "né"


def test_a_handle_gives_way_under_a_global_cap(make_pool, tmp_path):
    cap = new_cap(tmp_path, 1)
    use(pool := make_pool(global_cap=cap, tenure=0.01))
    with rival(cap) as other, other.acquire():
        assert destroyed_by(pool) == {"gave_way": 1}


def test_a_wide_string_is_text():
    ffi = cffi.FFI()
    ffi.cdef("wchar_t *wcsdup(const wchar_t *); void free(void *);")
    lib = ffi.dlopen(None)
    with native.pool(ffi, lib.wcsdup, ["né 🐘"], destroy=lib.free) as pool:
        assert ffi.string(use(pool)) == "né 🐘"
    with pytest.raises(ValueError, match="NUL"):
        native.pool(ffi, lib.wcsdup, ["a\0"], destroy=lib.free)


def test_each_kind_of_argument_arrives_as_its_value(ffi, lib, make_pool):
    place = {"at": {"x": 0.25, "tags": [1, 2, -3]}, "label": ffi.new("char[]", b"right")}
    pool = make_pool(lib.widget_of, (-5, 2**64 - 1, 1.5, -2.5, lib.DOWN, True, place, [7, 8]))
    label = weakref.ref(place.pop("label"))
    assert label() is not None
    assert name_of(ffi, pool) == "right"
    assert name_of(ffi, make_pool(lib.from_hook, [lib.widget_free])) == "hooked"
    assert name_of(ffi, make_pool(lib.from_hook, [None])) == "bare"


def test_the_handle_may_come_and_go_by_its_address(ffi, lib, make_pool):
    assert name_of(ffi, make_pool(lib.widget_open, (OUT, 0), destroy=lib.widget_clear)) == "opened"
    assert name_of(ffi, make_pool(lib.widget_open, (OUT, 7), success=7)) == "opened"
    assert name_of(ffi, make_pool(lib.widget_open, (OUT, 7), success="nonnegative")) == "opened"


def test_a_failed_creation_says_why_and_leaves_nothing(lib, make_pool):
    for pool, message in [
        (make_pool(args=[None]), "widget_new gave a NULL handle"),
        (make_pool(lib.widget_open, (OUT, -2)), "widget_open returned -2"),
        (make_pool(lib.widget_open, (OUT, 0), success="nonzero"), "widget_open returned 0"),
        (make_pool(accept=Call(lib.widget_set, 3, HANDLE), explain=Field("name")), "3: w$"),
    ]:
        with pytest.raises(anypool.CreateError, match=message):
            pool.acquire()


def test_validate_and_reset_weed_out_bad_handles(lib, make_pool):
    reset = Call(lib.widget_set, 0, HANDLE)
    pool = make_pool(validate=lib.widget_is_alive, reset=reset, validate_after=0, max_size=1)
    assert use(pool) == use(pool)
    for field, value in [("alive", False), ("error", 1)]:
        with pool.acquire() as widget:
            assert (widget.alive, widget.error) == (True, 0)
            setattr(widget, field, value)
    wait_until(lambda: destroyed_by(pool) == {"invalid": 2})


def test_borrowers_may_share_a_handle(lib, make_pool):
    pool = make_pool(max_shares=2, reset=Call(lib.widget_set, 1, HANDLE, success="nonzero"))
    first, second = fill(pool, 2)
    assert first == second
    assert first.error == 1


def test_callbacks_run_while_another_thread_holds_the_gil(library):
    ffi, lib = widgets.in_abi_mode(library)
    await_count = ctypes.PyDLL(str(library)).await_count  # a PyDLL keeps the GIL
    with native.pool(
        ffi,
        lib.widget_new,
        [b"w"],
        destroy=lib.widget_free,
        validate=lib.widget_is_alive,
        min_idle=2,
        keepalive_interval=0.01,
        max_lifetime=0.05,
    ):
        for what in (MADE, CHECKED, FREED):
            wanted = lib.count(what) + 6
            assert await_count(what, wanted) >= wanted
    assert lib.count(ON_PYTHON_THREAD) == 0


REFUSED_CONSTRUCTORS = [
    ("widget_new", (), TypeError, "widget_new takes 1 argument, not 0"),
    ("widget_new", (b"a", b"b"), TypeError, "takes 1 argument, not 2"),
    ("widget_new", b"a", TypeError, "args must be a tuple or a list, not bytes"),
    ("widget_new", (1,), TypeError, r"argument 1 of widget_new: it must be a 'char \*', not int"),
    ("widget_new", ("a\0",), ValueError, "must not contain a NUL"),
    ("widget_new", (OUT,), TypeError, r"OUT needs a pointer to a pointer, not 'char \*'"),
    ("widget_new", (HANDLE,), ValueError, "the handle, which does not exist yet"),
    ("widget_open", (None, 0), TypeError, "returns no pointer, so one of its args must be OUT"),
    ("widget_open", (OUT, "0"), TypeError, "argument 2 of widget_open: an integer is required"),
    ("widget_open", (OUT, 2**31), ValueError, "argument 2 of widget_open: .* does not fit"),
    ("from_many", (1,), TypeError, "from_many is variadic"),
    ("from_either", ([1],), TypeError, "'either' cannot be passed by value: it is a union"),
    ("from_bits", ([1],), TypeError, "it has a bit-field"),
    ("from_packed", ([b"c", 1],), TypeError, "it is packed"),
    ("from_partial", ([1],), TypeError, "declared only in part|incomplete type"),
    ("from_padded", ([1, 2],), TypeError, "padding after its float"),
]


@pytest.mark.parametrize(("name", "args", "error", "message"), REFUSED_CONSTRUCTORS)
def test_a_bad_constructor_is_refused_with_the_reason(lib, make_pool, name, args, error, message):
    with pytest.raises(error, match=message):
        make_pool(getattr(lib, name), args)


def test_any_other_bad_call_is_refused_with_the_reason(ffi, lib, make_pool):
    in_python = ffi.callback("void(widget *)", print)
    for options, error, message in [
        ({"destroy": None}, TypeError, "destroy: it must be a C function from CFFI, not NoneType"),
        ({"destroy": print}, TypeError, "destroy: it must be a C function"),
        ({"destroy": in_python}, TypeError, "destroy: .*ffi.callback"),
        ({"constructor": lib.from_hook, "args": [in_python]}, TypeError, "ffi.callback"),
        ({"destroy": ffi.cast("void (*)(widget *)", 0)}, ValueError, "pointer is NULL"),
        ({"destroy": lib.not_for_widgets}, TypeError, r"'point \*', but the handle is a 'widget"),
        ({"destroy": Field("error")}, TypeError, "destroy must be a C function or a Call"),
        ({"args": [ffi.new("int *")]}, TypeError, r"must be a 'char \*', not 'int \*'"),
        ({"reset": lib.widget_set}, TypeError, "takes 2 arguments: give them with Call"),
        ({"reset": Call(lib.widget_set, 0, None)}, ValueError, "one argument must be the handle"),
        ({"validate": lib.widget_free}, ValueError, "validate: a test needs a result"),
        ({"validate": lib.widget_weight}, TypeError, "neither an integer nor a pointer"),
        ({"accept": Field("nope")}, ValueError, "no declared field 'nope'"),
        ({"accept": Field("flag")}, TypeError, "flag is a bit-field"),
        ({"accept": Field("error", success="yes")}, ValueError, "success must be an integer"),
        ({"explain": Field("alive")}, TypeError, "explain: it must give a string, not '_Bool'"),
        ({"explain": lib.widget_is_alive}, TypeError, "explain: it must give a string"),
        ({"success": 0}, ValueError, "constructor: success is only for one that has OUT"),
        ({"destroy": Call(lib.widget_set, 0, HANDLE, success=0)}, ValueError, "is not judged"),
        ({"explain": Field("name", success=0)}, ValueError, "explain: .* is not judged"),
        ({"reset": Call(lib.widget_free, HANDLE, success=0)}, ValueError, "returns nothing"),
        ({"keepalive_interval": 1}, ValueError, "validate"),
    ]:
        with pytest.raises(error, match=message):
            make_pool(**options)
    for not_an_ffi in (lib, cffi.FFI):
        with pytest.raises(TypeError, match=r"ffi must be the cffi\.FFI"):
            native.pool(not_an_ffi, lib.widget_new, [b"w"], destroy=lib.widget_free)


def test_another_ffi_than_the_functions_own_is_refused(lib):
    stranger = cffi.FFI()
    for declaration in ("", "typedef char direction;"):
        stranger.cdef(declaration)
        with pytest.raises(TypeError, match=r"argument 5 .* ffi does not declare this 'direction'"):
            native.pool(stranger, lib.widget_of, [0] * 8, destroy=lib.widget_free)


def test_events_wait_out_a_shortage_of_threads(make_pool, monkeypatch):
    events = []
    pool = make_pool(on_event=events.append)
    start = threading.Thread.start

    def start_only_the_notifier(thread):
        if not thread.name.endswith("-pump"):
            raise RuntimeError("can't start new thread")
        start(thread)

    with monkeypatch.context() as patch:
        patch.setattr(threading.Thread, "start", start_only_the_notifier)
        use(pool)
        wait_until(others_are_asleep)
    wait_until(lambda: events)


def test_closing_a_pool_that_filled_but_could_not_start_leaves_nothing(make_pool):
    before = footprint()
    pool = make_pool(min_idle=1)
    with no_threads(), pytest.raises(anypool.PoolError):
        pool.start()
    wait_for_stats(pool, idle=1)
    assert pool.close(PATIENCE)
    wait_until(lambda: footprint() <= before)


def test_it_cannot_be_pickled(make_pool):
    with pytest.raises(TypeError, match="cannot be pickled, because its C functions"):
        pickle.dumps(make_pool())


def test_arguments_outlive_a_collected_pools_last_callback_and_no_more(ffi, lib):
    before, freed_by_then = lib.count(FREED), []
    name = ffi.gc(ffi.new("char[]", b"w"), lambda _: freed_by_then.append(lib.count(FREED)))
    fill(native.pool(ffi, lib.widget_new, [name], destroy=lib.widget_free), 3)
    del name

    def is_collected():
        gc.collect()
        return freed_by_then

    wait_until(is_collected)
    assert freed_by_then == [before + 3]


@pytest.mark.parametrize("scenario", ["dlclose", "fork", "exit"])
def test_in_a_process_of_its_own(library, scenario):
    with running(
        "-W", "error", Path(__file__).parent / "programs/native_lives.py", scenario, library
    ):
        pass


@pytest.fixture
def sqlite_pool():
    ffi = cffi.FFI()
    ffi.cdef("""
        typedef struct sqlite3 sqlite3;
        int sqlite3_open(const char *, sqlite3 **);
        int sqlite3_close(sqlite3 *);
        int sqlite3_exec(sqlite3 *, const char *, void *, void *, char **);
        int sqlite3_total_changes(sqlite3 *);
        const char *sqlite3_errmsg(sqlite3 *);
    """)
    lib = ffi.dlopen("sqlite3")

    def make(path, **options):
        return native.pool(ffi, lib.sqlite3_open, (path, OUT), destroy=lib.sqlite3_close, **options)

    return ffi, lib, make


def test_sqlite_under_threads(sqlite_pool):
    ffi, lib, make = sqlite_pool
    insert = b"CREATE TABLE IF NOT EXISTS t (n); INSERT INTO t VALUES (1)"

    def work(_):
        with pool.acquire() as database:
            return lib.sqlite3_exec(database, insert, ffi.NULL, ffi.NULL, ffi.NULL)

    with make(b":memory:", max_size=3) as pool:
        assert run_together(32, work) == [0] * 32
        assert sum(map(lib.sqlite3_total_changes, fill(pool, 3))) == 32


def test_sqlite_explains_a_failure(sqlite_pool, tmp_path):
    _, lib, make = sqlite_pool
    with (
        make(tmp_path / "no/such.db", explain=lib.sqlite3_errmsg) as pool,
        pytest.raises(anypool.CreateError, match="sqlite3_open returned 14: unable to open"),
    ):
        pool.acquire()


def test_hiredis_recovers_from_a_restart_and_explains_a_failure():
    ffi = cffi.FFI()
    is_before_1 = run("pkg-config", "--modversion", "hiredis", cwd=None)[0].startswith("0.")
    head = "" if is_before_1 else "void *funcs;"
    ffi.cdef(f"typedef struct {{ {head} int err; char errstr[128]; }} redisContext;")
    ffi.cdef("""
        redisContext *redisConnectUnix(const char *);
        void redisFree(redisContext *);
        void *redisCommand(redisContext *, const char *, ...);
        void freeReplyObject(void *);
    """)
    lib = ffi.dlopen("hiredis")

    def ping():
        with pool.acquire() as context:
            reply = lib.redisCommand(context, b"PING")
        lib.freeReplyObject(reply)
        return bool(reply)

    def connect():
        checks = {"accept": Field("err"), "reset": Field("err"), "explain": Field("errstr")}
        return native.pool(
            ffi, lib.redisConnectUnix, [redis.address], destroy=lib.redisFree, **checks
        )

    with Redis() as redis, connect() as pool:
        assert ping()
        redis.restart()
        assert [ping(), ping()] == [False, True]
    with connect() as pool, pytest.raises(anypool.CreateError, match="err is 1: No such file"):
        pool.acquire()


@pytest.mark.parametrize("code", examples("python", pages=["docs/reference/libffi.md"]))
def test_the_manuals_example(code, tmp_path):
    (tmp_path / "example.py").write_text(code)
    assert run(sys.executable, "-Werror", "example.py", cwd=tmp_path) == promised_output(code)
