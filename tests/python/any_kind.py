"""Lets one plain test run on each of the four kinds of pool."""

import asyncio
import inspect
import threading

from support import PATIENCE

from anypool import AsyncKeyedPool, AsyncPool, KeyedPool, Pool

KINDS = [Pool, KeyedPool, AsyncPool, AsyncKeyedPool]


class AnyKind:
    """A keyed pool gets one key, which `create` is not given. An async pool gets a thread."""

    def __init__(self, kind, create, *callbacks, from_context=False, **options):
        self._key = ["key"] if kind in (KeyedPool, AsyncKeyedPool) else []
        make = kind.from_context if from_context else kind
        self.pool = make((lambda _: create()) if self._key else create, *callbacks, **options)
        self._start_loop_if_async()

    def _start_loop_if_async(self):
        is_async = inspect.iscoroutinefunction(self.pool.close)
        self._loop = asyncio.new_event_loop() if is_async else None
        if self._loop:
            self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
            self._thread.start()

    def stats(self):
        return self.pool.stats()

    def evict(self):
        return self._call(self.pool.evict)

    def close(self, timeout=PATIENCE):
        return self._call(lambda: self.pool.close(timeout))

    def use(self, body=lambda resource: resource, timeout=PATIENCE):
        """Calls `body` in a lease's `with` block, and returns what it gave."""
        return self._in_block(lambda: self.pool.acquire(*self._key, timeout), body)

    def _in_block(self, acquire, body):
        async def use_async():
            async with acquire() as resource:
                return body(resource)

        if self._loop:
            return self._call(use_async)
        with acquire() as resource:
            return body(resource)

    def raise_in_block(self, error):
        """Lets `error` leave a lease's `with` block, and returns the resource."""
        lent = []

        def fail(resource):
            lent.append(resource)
            raise error

        try:
            self.use(fail)
        except BaseException as caught:
            if caught is not error:
                raise
        return lent[0]

    def end(self):
        assert self.close(), self.stats()
        if self._loop:
            self._loop.call_soon_threadsafe(self._loop.stop)
            self._thread.join()
            self._loop.close()

    def _call(self, function):
        async def call():
            try:
                result = function()
                return [await result if inspect.isawaitable(result) else result]
            except BaseException as error:  # some would stop the loop
                return error

        if not self._loop:
            return function()
        outcome = asyncio.run_coroutine_threadsafe(call(), self._loop).result(2 * PATIENCE)
        if isinstance(outcome, list):
            return outcome[0]
        try:
            raise outcome
        finally:
            del outcome
