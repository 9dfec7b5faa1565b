"""A pool's callbacks and options. Types are checked here, and values by the core."""

import itertools
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self, TypeAlias, TypedDict, cast

from .._binding import ffi, lib, text
from .._cap.global_cap import GlobalCap
from .._observing.events import Event
from .._util.arguments import (
    NEVER,
    Duration,
    check_one_argument,
    count,
    finite_count,
    flag,
    is_async,
    is_auto,
    milliseconds,
    wrong_type,
)
from .._util.managers import refuse_manager_function
from .clock import ManualClock
from .entries import Opener
from .error_filters import ErrorFilter, check_error_filter

CallbackName: TypeAlias = Literal["create", "validate", "destroy", "reset"]
Inline: TypeAlias = CallbackName | Collection[CallbackName] | None


class TuningOptions(TypedDict, total=False):
    """The options that a psycopg pool takes too, since psycopg_pool has no argument for them."""

    hard_idle_timeout: Duration | None
    eviction_interval: Duration | Literal["auto"] | None
    keepalive_interval: Duration | None
    validate_after: Duration | None
    max_uses: int | None
    spares: int | Literal["auto"]
    max_surge: int
    spread: bool
    fail_fast_on: ErrorFilter
    global_cap: GlobalCap | None
    tenure: Duration | Literal["auto"] | None
    max_backoff: Duration | None
    callback_timeout: Duration | Literal["auto"] | None
    leak_timeout: Duration | None
    inline: Inline
    clock: ManualClock | None


class _CommonOptions(TuningOptions, total=False):
    """docs/reference/options.md describes each option."""

    name: str | None
    max_size: int
    acquire_timeout: Duration | None
    max_waiters: int | None
    idle_timeout: Duration | None
    max_lifetime: Duration | None
    max_creating: int | None
    fail_fast: bool | Literal["auto"]
    max_shares: int | None
    on_event: Callable[[Event], object] | None
    discard_on: ErrorFilter | Literal["auto"]
    keep_on: ErrorFilter
    discard_on_interrupt: bool


class Options(_CommonOptions, total=False):
    min_idle: int


class KeyedOptions(_CommonOptions, total=False):
    max_per_key: int | None
    weight: Callable[[Any], int] | None
    max_weight: int | None
    describe_key: Callable[[Any], str] | None
    rest_on: Callable[[Exception], Duration | None] | None


class AnyOptions(Options, KeyedOptions, total=False):
    """A pool of items takes them all."""


LARGEST_SIZE = 1_000_000
_PLAIN_FUNCTIONS = {"weight": "key", "describe_key": "key", "rest_on": "exception"}
_ARGUMENT_OF = {"on_event": "event", **_PLAIN_FUNCTIONS}
_C_FIELDS = {name for name, _ in ffi.typeof("anypool_options").fields}
_ENTER_AND_LEAVE = frozenset({"create", "destroy"})
_AUTO_BY_DEFAULT = "eviction_interval", "callback_timeout"
_INLINE_FLAGS = {
    "create": lib.ANYPOOL_INLINE_CREATE,
    "validate": lib.ANYPOOL_INLINE_VALIDATE,
    "destroy": lib.ANYPOOL_INLINE_DESTROY,
    "reset": 0,  # the core has no job for a reset, and so no flag
}
# Option names from other pool libraries, for which the nearest spelling would be a wrong hint.
_KNOWN_ELSEWHERE = {
    "check": "validate",
    "close": "destroy",
    "max_idle": "idle_timeout",
    "min_size": "min_idle",
    "timeout": "acquire_timeout",
}
_pool_numbers = itertools.count(1)


def default_name(at_least: int = 1) -> str:
    """The next `pool-N`. No number is given twice, so those below `at_least` are skipped."""
    while (number := next(_pool_numbers)) < at_least:
        pass
    return f"pool-{number}"


def check_names(names: Iterable[str]) -> None:
    for name in names:
        if name not in AnyOptions.__annotations__:
            import difflib  # here, so that `import anypool` does not import it

            close = difflib.get_close_matches(name, AnyOptions.__annotations__, n=1)
            meant = _KNOWN_ELSEWHERE.get(name, close[0] if close else None)
            hint = f": did you mean {meant!r}?" if meant else ""
            raise TypeError(f"unknown option {name!r}{hint}")


def inline_names(given: object) -> frozenset[CallbackName]:
    """The callbacks that a value of `inline` names."""
    names = () if given is None else (given,) if isinstance(given, str) else given
    if not isinstance(names, Collection) or isinstance(names, Mapping | bytes):
        raise wrong_type(
            "inline", "a callback's name, such as 'validate', or a list of them", given
        )
    for name in names:
        if not isinstance(name, str):
            raise wrong_type("each item of inline", "a callback's name, such as 'validate'", name)
        if name not in _INLINE_FLAGS:
            raise ValueError(
                "inline must be 'create', 'validate', 'destroy' or, in an async pool, 'reset', "
                f"or a list of them, not {name!r}"
            )
    return frozenset(names)


def _set_field(fields: Any, name: str, value: object) -> None:
    if name == "fail_fast":
        if not is_auto(value):
            fields.fail_fast = flag(name, value, "True, False or 'auto'")
    elif name == "spares":
        auto = is_auto(value)
        fields.spares = lib.ANYPOOL_AUTO if auto else count(name, value, "an integer or 'auto'")
    elif name == "max_surge":
        fields.max_surge = count(name, value)
    elif name == "tenure":
        if isinstance(value, str) and not is_auto(value):
            raise TypeError(
                f"tenure must be a number of seconds, a timedelta or 'auto', not {value!r}"
            )
        given = 0 if value is None else value
        fields.tenure_ms = lib.ANYPOOL_AUTO if is_auto(given) else milliseconds(name, given)
    elif name == "max_weight":
        fields.max_weight = NEVER if value is None else finite_count(name, value)
    elif name == "inline":
        fields.inline_callbacks = sum(_INLINE_FLAGS[each] for each in inline_names(value))
    elif name == "spread":
        fields.spread = flag(name, value)
    elif name in ("max_waiters", "max_uses", "max_creating", "max_shares", "max_per_key"):
        setattr(fields, name, NEVER if value is None else count(name, value))
    elif f"{name}_ms" in _C_FIELDS and not (name in _AUTO_BY_DEFAULT and is_auto(value)):
        setattr(fields, f"{name}_ms", NEVER if value is None else milliseconds(name, value))


def _c_name(name: object) -> Any:
    if name is None:
        name = default_name()
    if not isinstance(name, str):
        raise wrong_type("name", "a string", name)
    if "\0" in name:
        raise ValueError("name must not contain a NUL character")
    return ffi.new("char[]", name.encode(errors="backslashreplace"))


@dataclass(frozen=True, repr=False)
class Config:
    """A pool's arguments. Pickles hold these fields by name, so never rename or remove a field."""

    create: Any
    """None only in a pool of items."""
    destroy: Callable[[Any], object] | None
    validate: Callable[[Any], object] | None
    reset: Callable[[Any], object] | None
    options: Options | KeyedOptions
    keyed: bool = False
    host_options: dict[str, int] = field(default_factory=dict)
    """Fields of an anp_host_options, which only an integration sets. They are not pickled."""
    has_items: bool = False
    """Such a pool is `keyed` too. Its host has the items, since they can change."""

    def __post_init__(self) -> None:
        check_names(self.options)
        for name in self._options_of_other_kind & self.options.keys():
            raise TypeError(f"{name} is {'not' if self.keyed else 'only'} for a keyed pool")
        if self.create is None and not self.has_items:
            raise wrong_type("create", "callable", None)
        if self.lends_items and self.destroy is not None:
            raise TypeError("destroy needs a create: the pool never closes an item itself")
        if isinstance(self.options.get("rest_on"), type | tuple):
            raise TypeError(
                "rest_on must be a function that takes the exception and returns seconds or None, "
                "and not an exception class"
            )
        for name, callback in (self.given_callbacks() | self._given(_PLAIN_FUNCTIONS)).items():
            if not callable(callback):
                raise wrong_type(name, "callable", callback)
            if name != "create":
                check_one_argument(name, callback, _ARGUMENT_OF.get(name, "resource"))
            if name in _PLAIN_FUNCTIONS and is_async(callback):
                raise TypeError(f"{name} must be a plain function: it must not wait")
        for name in "discard_on", "keep_on", "fail_fast_on":
            if not (name == "discard_on" and is_auto(self.options.get(name))):
                check_error_filter(name, self.options.get(name))
        flag("discard_on_interrupt", self.options.get("discard_on_interrupt", True))
        if not isinstance(clock := self.options.get("clock"), ManualClock | None):
            raise wrong_type("clock", "an anypool.testing.ManualClock", clock)
        if not isinstance(cap := self.options.get("global_cap"), GlobalCap | None):
            raise wrong_type("global_cap", "an anypool.GlobalCap", cap)
        if "inline" in self.options:
            self.options["inline"] = self.inline  # a copy, since the user's list may change
        refuse_manager_function(self.create)
        if self.opener and self.destroy is not None:
            raise TypeError("from_context takes no destroy: leaving the manager is the destroy")
        if self.opener and self.inline & _ENTER_AND_LEAVE:
            raise ValueError(
                "with from_context, inline cannot name 'create' or 'destroy': "
                "one thread or task must both enter and leave each manager"
            )

    @property
    def opener(self) -> Opener | None:
        """None unless the pool is from `from_context`."""
        return self.create if isinstance(self.create, Opener) else None

    @property
    def lends_items(self) -> bool:
        """Whether the items themselves are lent."""
        return self.create is None

    @property
    def inline(self) -> frozenset[CallbackName]:
        return inline_names(self.options.get("inline"))

    @property
    def _options_of_other_kind(self) -> frozenset[str]:
        if self.has_items:
            return frozenset()
        other = Options if self.keyed else KeyedOptions
        return other.__optional_keys__ - _CommonOptions.__optional_keys__

    def given_callbacks(self) -> dict[str, object]:
        """The callbacks that are not None, by name."""
        every = {name: getattr(self, name) for name in ("create", "destroy", "validate", "reset")}
        given = {name: callback for name, callback in every.items() if callback is not None}
        return given | self._given(["on_event"])

    def _given(self, names: Iterable[str]) -> dict[str, object]:
        return {name: value for name in names if (value := self.options.get(name)) is not None}

    def with_options(self, options: AnyOptions) -> Self:
        """A copy with these options added, except those that are for another kind of pool."""
        merged: dict[str, Any] = {**self.options, **options}
        for name in self._options_of_other_kind:
            merged.pop(name, None)
        if merged.get("weight") is None:
            merged.pop("max_weight", None)
        if not self.keyed and merged.get("global_cap") is None:
            merged.pop("tenure", None)
        if self.lends_items:
            for name in "min_idle", "max_per_key", "max_surge":
                merged.pop(name, None)
        if (self.opener or self.lends_items) and "inline" in merged:
            merged["inline"] = inline_names(merged["inline"]) - _ENTER_AND_LEAVE
        return replace(self, options=cast(AnyOptions, merged))

    def new_core(self, capabilities: int) -> Any:
        """An `anp_core *`, which the caller must free. `capabilities` are ANP_HAS_ flags."""
        fields = ffi.new("anypool_options *")
        lib.anp_options_init(fields)
        if self.has_items:
            fields.max_size = LARGEST_SIZE
            fields.spread = fields.max_per_key = lib.ANYPOOL_DEFAULT
        for name, value in self.options.items():
            _set_field(fields, name, value)
        min_idle = count("min_idle", self.options.get("min_idle", fields.min_idle))
        max_size = count("max_size", self.options.get("max_size", fields.max_size))
        if self.has_items:  # its min_idle is for each item, and no resize can set that
            if not 0 <= min_idle <= LARGEST_SIZE:
                raise ValueError(f"min_idle must be from 0 to max_per_key, not {min_idle}")
            fields.min_idle, min_idle = min_idle, 0
        fields.name = _kept_alive = _c_name(self.options.get("name"))
        if clock := self.options.get("clock"):
            fields.clock = clock._pointer
        if cap := self.options.get("global_cap"):
            fields.global_cap = cap._pointer

        capabilities |= lib.ANP_HAS_EVENT_HANDLER | lib.ANP_HAS_DURATION_TYPE
        capabilities |= lib.ANP_HAS_NO_CREATE if self.lends_items else lib.ANP_HAS_DESTROY
        if self.has_items:
            capabilities |= lib.ANP_HAS_ITEMS
        if self.keyed:
            capabilities |= lib.ANP_HAS_KEYS
        if self.options.get("weight") is not None:
            capabilities |= lib.ANP_HAS_WEIGHTS
        made, error = ffi.new("anp_core **"), ffi.new("anypool_error *")
        host = ffi.new("anp_host_options *", {"capabilities": capabilities, **self.host_options})
        status = lib.anp_core_new(fields, host, made, error)
        if status == lib.ANYPOOL_NO_MEMORY:
            raise MemoryError(text(error.message))
        # The struct's two size fields are too narrow to hold every wrong value. So the sizes go
        # through a resize, which takes 64 bits and checks them.
        if status == lib.ANYPOOL_OK:
            sizes = ffi.new("anp_sizes *", (min_idle, max_size, lib.ANYPOOL_DEFAULT))
            if lib.anp_core_resize(made[0], sizes, error) == lib.ANYPOOL_OK:
                return made[0]
            lib.anp_core_free(made[0])
        raise ValueError(text(error.message))
