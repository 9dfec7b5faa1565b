"""A process may end without closing its pools. `run` fails at a hang, a crash or any output."""

import time

import pytest
from processes import run, soak


def tally(ledger):
    return {event: len(ledger[event]) for event in ("made", "destroyed")}


@pytest.mark.parametrize("ending", ["return", "exit"])
def test_idle_resources_are_destroyed_at_exit(ending):
    assert tally(run("exits", "idle", ending)) == {"made": 3, "destroyed": 3}


def test_exit_waits_for_a_pool_that_has_just_been_collected():
    assert tally(run("exits", "dropped_at_the_last_moment")) == {"made": 3, "destroyed": 3}


def test_exit_neither_waits_for_a_lease_nor_destroys_its_resource():
    assert [number for _, number in run("exits", "leases_out").survivors()] == [1]


def test_the_threads_of_a_pool_have_ended_before_python_finalises():
    assert tally(run("exits", "threads_that_are_slow_to_end")) == {"made": 3, "destroyed": 3}


def test_stuck_callbacks_in_many_pools_share_one_deadline_and_spare_the_rest():
    # With a deadline each, these pools would take several times as long as `run` allows.
    began = time.monotonic()
    ledger = run("exits", "stuck_callbacks")
    assert time.monotonic() - began >= 5
    assert tally(ledger) == {"made": 5, "destroyed": 5}


def test_a_stuck_destroy_at_exit_does_not_hold_up_the_others_in_its_pool():
    assert tally(run("exits", "one_destroy_is_stuck")) == {"made": 3, "destroyed": 2}


def test_daemon_threads_that_wait_for_a_lease_end_in_silence():
    assert tally(run("exits", "daemons_waiting")) == {"made": 1, "destroyed": 0}


@soak(short=12, long=1000)
def test_exit_at_any_moment_among_busy_daemon_threads_leaves_only_what_was_lent(amount):
    for seed in range(amount):
        assert len(run("exits", "at_a_random_moment", seed).survivors()) <= 2


def test_other_threads_and_exit_handlers_still_have_their_pools():
    assert tally(run("exits", "used_to_the_end")) == {"made": 1, "destroyed": 1}


def test_an_exit_handler_from_before_the_import_finds_the_pool_closed():
    assert tally(run("exits", "early_exit_handler")) == {"made": 1, "destroyed": 1}


@pytest.mark.parametrize("method", ["acquire", "close"])
def test_a_finaliser_does_not_wait_for_threads_that_will_never_run_again(method):
    assert tally(run("exits", "last_words", method)) == {"made": 1, "destroyed": 1}
