"""Each host's part when a callback stops answering. The C tests hold the rules and their times."""

import asyncio

import pytest
from async_support import until, use
from support import PATIENCE, of_kind, wait_until


@pytest.mark.parametrize("callback", ["create", "validate", "destroy"])
def test_close_is_false_until_a_written_off_call_has_ended(make_any, factory, events, callback):
    options = {"max_size": 1, "callback_timeout": 0.1, "fail_fast": False, "validate_after": 0}
    pool = make_any(validate=factory.validate, **options)
    with factory.hang_next(callback):
        pool.use()
        pool.raise_in_block(KeyError())
        pool.use()
        stuck = wait_until(lambda: of_kind(events, "callback_stuck"))
        assert "ran past callback_timeout (100 ms)" in stuck[0].message
        assert pool.close(0.05) is False
    assert pool.close() is True
    assert not any(resource.alive for resource in factory.created)


@pytest.mark.anyio
@pytest.mark.parametrize("callback", ["create", "validate", "reset", "destroy"])
async def test_an_async_callback_that_is_written_off_is_cancelled(
    make_async_pool, factory, callback
):
    async def hang_once(*resource):
        if not cancelled:
            cancelled.append(False)
            try:
                await asyncio.Future()
            finally:
                cancelled[0] = True
                if callback == "destroy":
                    factory.destroy(*resource)
        return getattr(factory, callback)(*resource)

    cancelled = []
    options = {"max_size": 1, "callback_timeout": 0.5, "fail_fast": False, "validate_after": 0}
    pool = make_async_pool(**options, **{callback: hang_once}, max_uses=2)
    for _ in range(3):
        await use(pool)
    await until(lambda: cancelled == [True])
    assert await pool.close(PATIENCE)
