"""A pool of any C library's handles, made and destroyed by that library's own functions."""

from collections.abc import Sequence
from functools import partial
from typing import Any, Final, NoReturn, Unpack

from . import _binding
from ._adapter import Adapter, AdapterPool, not_built
from ._host.config import Options
from ._host.option_help import lists_options
from ._host.statuses import call_core
from ._threads.pool import Pool
from ._util.arguments import wrong_type

try:
    from ._ffi import ffi as _ffi
    from ._ffi import lib as _lib
except ModuleNotFoundError:
    raise not_built(__name__, "libffi 3.3 or later", "libffi-dev") from None

from ._adapter.native_calls import Binder, Call, Field, Placeholder, Success

__all__ = ["HANDLE", "OUT", "Call", "Field", "pool"]

HANDLE: Final = Placeholder.HANDLE
"""Stands for the handle among a `Call`'s arguments."""

OUT: Final = Placeholder.OUT
"""Stands for the address of a variable for the handle, which a constructor fills in."""


class _Library(Adapter):
    def __init__(self, ffi: Any, constructor: Call, others: dict[str, Any]) -> None:
        self._binder = binder = Binder(ffi)  # kept, since it owns the memory of the calls
        self._calls = _ffi.new("anypool_ffi_options *")
        self._calls.struct_size = _ffi.sizeof("anypool_ffi_options")
        self._calls.create = binder.bind_constructor(constructor)
        for role, given in others.items():
            if given is not None or role == "destroy":
                setattr(self._calls, role, binder.bind(role, given))
        self.capabilities = _binding.lib.ANP_HAS_VALIDATE if self._calls.validate else 0
        self.capabilities |= _binding.lib.ANP_HAS_RESET if self._calls.reset else 0
        self.wrap = partial(_binding.ffi.cast, binder.handle_type)

    def __call__(self, factory: Any, options: Options) -> None:
        call_core(_lib.anypool_ffi_factory, self._calls, factory)

    def __reduce__(self) -> NoReturn:
        raise TypeError(
            "a pool from anypool.native cannot be pickled, because its C functions are addresses "
            "in this process: make one in each process"
        )


@lists_options(Options.__optional_keys__)
def pool(
    ffi: Any,
    constructor: Any,
    args: Sequence[object] = (),
    *,
    destroy: Any,
    success: Success = None,
    accept: Any = None,
    validate: Any = None,
    reset: Any = None,
    explain: Any = None,
    **options: Unpack[Options],
) -> Pool[Any]:
    """A pool of the handles that `constructor(*args)` makes, as cdata of their own type.

    The constructor returns the handle, or has OUT among its `args` and returns a status, which
    `success` judges as in a `Call`. `accept` tests each new handle, and `explain` gives the
    library's words for one that has failed. Those two, `destroy`, `validate` and `reset` are each a
    C function that takes the handle, or a `Call`; all but `destroy` may be a `Field`.

    They run without the GIL, and on C threads, except for `reset` and those that `inline` names.
    The other options are those of `Pool`.
    """
    if isinstance(ffi, type) or not hasattr(ffi, "getctype"):
        raise wrong_type("ffi", "the cffi.FFI that declares the functions", ffi)
    if not isinstance(args, tuple | list):
        raise wrong_type("args", "a tuple or a list", args)
    if isinstance(destroy, Field):
        raise wrong_type("destroy", "a C function or a Call", destroy)
    others = {
        "destroy": destroy,
        "accept": accept,
        "validate": validate,
        "reset": reset,
        "explain": explain,
    }
    return AdapterPool(_Library(ffi, Call(constructor, *args, success=success), others), options)
