"""The binding to the C core: CFFI's `ffi` and `lib`, and the types that __init__.pyi describes."""

from importlib.util import module_from_spec, spec_from_file_location

from .._cffi import __file__ as _library
from .._cffi import ffi, lib

# The types are a second module in CFFI's library, so that each interpreter gets its own.
_spec = spec_from_file_location(f"{__name__}._types", _library)
_types = module_from_spec(_spec)
_spec.loader.exec_module(_types)

Core, Ticket, Lease, PoolBase = _types.Core, _types.Ticket, _types.Lease, _types.PoolBase
Finalizable, AcquisitionBase, Origin = _types.Finalizable, _types.AcquisitionBase, _types.Origin
add_acquire, call_locked = _types.add_acquire, _types.call_locked
callers, IN_SUBINTERPRETER = _types.callers, _types.IN_SUBINTERPRETER


def text(characters: object) -> str:
    return ffi.string(characters).decode(errors="replace")


def address_of(pointer: object) -> int:
    return int(ffi.cast("uintptr_t", pointer))


version = text(lib.ANYPOOL_VERSION)
PENDING, RUN_JOB = lib.ANP_PENDING, lib.ANP_RUN_JOB
