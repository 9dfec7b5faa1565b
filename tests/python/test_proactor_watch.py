"""The stand-in for `add_reader`, on a loop whose receives fail. No real loop can be made to."""

import socket
from concurrent.futures import Future
from types import SimpleNamespace

import pytest

from anypool._asyncio.proactor import ProactorWatch


class FailedReceive(Future):
    def add_done_callback(self, callback, context):
        self.set_exception(ConnectionResetError())
        callback(self)


def refuse_at_once():
    raise ConnectionResetError


@pytest.mark.parametrize("fail", [FailedReceive, refuse_at_once])
def test_a_failed_receive_is_tried_again_only_after_a_pause(fail):
    receives, timers, wakeups = [], [], []

    def receive(*_):
        receives.append(1)
        return fail()

    def call_later(delay, function, argument, context):
        assert delay > 0
        timers.append(lambda: function(argument))

    loop = SimpleNamespace(_proactor=SimpleNamespace(recv=receive), call_later=call_later)
    with socket.socket(type=socket.SOCK_DGRAM) as source:
        watch = ProactorWatch(loop, source.fileno(), lambda: wakeups.append(1))
    assert (len(receives), len(timers)) == (1, 1)
    timers.pop()()
    assert (len(receives), len(timers), len(wakeups)) == (2, 1, 1)
    watch.close()
    timers.pop()()
    assert (len(receives), timers) == (2, [])
