"""Under a server that embeds Python, with several interpreters or with forks made from C."""

import pytest
from processes import run


def test_each_interpreter_has_its_own_classes_and_ends_without_harming_the_first():
    ledger = run("embedding", "second_interpreters")
    assert ledger["made"] == ledger["destroyed"] != []


@pytest.mark.needs("thread states")
def test_a_child_forked_from_c_has_its_own_resources_and_names_its_threads():
    ledger = run("embedding", "pool_after_a_fork_from_c")
    assert (len(ledger.makers()), ledger.survivors()) == (2, set())


@pytest.mark.needs("thread states")
def test_a_child_forked_from_c_does_not_wait_for_its_parents_thread():
    run("embedding", "closing_thread_bound_after_a_fork_from_c")


@pytest.mark.needs("thread states")
def test_the_tests_own_fork_from_c_waits_until_no_thread_wants_the_gil():
    ledger = run("embedding", "fork_from_c_while_a_worker_wants_the_gil")
    assert (len(ledger.makers()), ledger.survivors()) == (2, set())
