"""A forked child has an empty pool, and leaves its parent's resources alone.

`run` fails if any process destroys or finalises a resource that another one made.
"""

import socket

import pytest
from processes import SOAK_PATIENCE, START_METHODS, run, running, soak
from support import PATIENCE


def assert_each_cleaned_up(ledger, *, processes):
    assert (len(ledger.makers()), ledger.survivors()) == (processes, set())


@soak(short=15, long=1000)
@pytest.mark.needs("fork")
def test_children_of_a_busy_parent_make_and_destroy_their_own_resources(amount):
    ledger = run("forks", "among_busy_threads", amount, patience=SOAK_PATIENCE)
    assert_each_cleaned_up(ledger, processes=1 + amount)


@pytest.mark.parametrize("scenario", ["child_never_uses_the_pool", "child_closes"])
@pytest.mark.needs("fork")
def test_a_child_that_drops_or_closes_the_pool_leaves_the_parents_resources(scenario):
    ledger = run("forks", scenario)
    assert_each_cleaned_up(ledger, processes=1)
    assert len(ledger["made"]) == 3


@pytest.mark.parametrize("ending", ["release", "discard", "drop"])
@pytest.mark.needs("fork")
def test_an_inherited_lease_ends_without_effect(ending):
    assert_each_cleaned_up(run("forks", "inherited_lease", ending), processes=2)


@pytest.mark.needs("fork")
def test_a_child_inherits_the_present_limits_and_whether_the_pool_is_closed():
    assert run("forks", "limits_and_closure")["made"] == []


@pytest.mark.needs("fork")
def test_a_child_has_the_present_items_and_none_of_them_lent():
    assert run("forks", "items")["made"] == []


@pytest.mark.needs("fork")
def test_a_grandchild_starts_afresh_too():
    assert_each_cleaned_up(run("forks", "generations", 2), processes=3)


@pytest.mark.needs("fork")
def test_threads_that_race_in_a_child_share_one_pool():
    assert_each_cleaned_up(run("forks", "child_threads_race"), processes=2)


@pytest.mark.needs("fork")
def test_a_wait_that_carries_on_in_a_child_fails_there_and_succeeds_in_the_parent():
    assert_each_cleaned_up(run("forks", "handler_forks_in_a_wait"), processes=2)


@pytest.mark.needs("fork")
def test_a_resources_own_finalize_fires_in_a_child_as_the_docs_warn():
    assert_each_cleaned_up(run("forks", "resource_has_a_finalize"), processes=2)


@pytest.mark.needs("fork")
def test_create_may_fork():
    assert_each_cleaned_up(run("forks", "create_forks"), processes=2)


@pytest.mark.parametrize("callback", ["create", "validate", "destroy"])
@pytest.mark.needs("fork")
def test_a_child_that_returns_from_an_inline_callback_is_lent_nothing_of_the_parents(callback):
    assert_each_cleaned_up(run("forks", "inline_callback_forks", callback), processes=2)


@pytest.mark.parametrize("method", START_METHODS)
def test_a_multiprocessing_child_destroys_its_idle_resources_at_its_end(method):
    assert_each_cleaned_up(run("forks", "with_multiprocessing", method), processes=2)


@pytest.mark.parametrize("method", ["fork", "forkserver"])
@pytest.mark.needs("fork")
def test_a_multiprocessing_child_waits_for_its_threads_before_it_closes_pools(method):
    ledger = run("forks", "with_multiprocessing", method, "start_afresh_after_main_thread")
    assert_each_cleaned_up(ledger, processes=2)


def ask(address):
    """The pid of the worker that answered, and that of its resource's maker."""
    with socket.create_connection(address, PATIENCE) as client, client.makefile("rb") as reply:
        client.sendall(b"GET / HTTP/1.0\r\n\r\n")
        worker, maker = reply.read().partition(b"\r\n\r\n")[2].split()
        return int(worker), int(maker)


@pytest.mark.needs("fork")
def test_each_worker_of_a_preloading_gunicorn_has_resources_of_its_own():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        # It serves each request from a new worker, and takes the socket as its standard input.
        options = "--preload --max-requests=1 --bind=fd://0 --no-control-socket --log-level=error"
        command = ("-m", "gunicorn", *options.split(), "site_with_pool:application")
        with running(*command, stdin=listener) as (master, ledger):
            answers = [ask(listener.getsockname()) for _ in range(4)]
            master.terminate()
    assert [worker for worker, _ in answers] == [maker for _, maker in answers]
    assert {maker.pid for maker in ledger.makers()} == {
        master.pid,
        *(worker for worker, _ in answers),
    }
    assert len(ledger.makers()) == 5
    assert {maker.pid for maker, _ in ledger.survivors()} <= {master.pid}
