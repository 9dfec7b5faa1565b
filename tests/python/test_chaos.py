"""Under every kind of fault at once, the promises hold and nothing grows."""

from processes import SOAK_PATIENCE, run, soak


@soak(short=2, long=600)
def test_memory_threads_and_descriptors_stay_flat_through_chaos(amount):
    run("chaos", "for_seconds", amount, patience=SOAK_PATIENCE)
