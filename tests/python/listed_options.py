"""Compares the options that `help()` lists for a pool with those that the pool takes."""

import ast
import pydoc
import re
from contextlib import suppress

import pytest

from anypool._binding import ffi, lib
from anypool._host import config
from anypool._host.block_errors import BlockErrors


def listed(documented):
    """Each option's default, or `...` for one that is given in words."""
    text = pydoc.render_doc(documented, renderer=pydoc.plaintext)
    _, rows = text.split("Options, with their defaults.")
    rows = re.split(r"\n[ |]*\n", rows)[1]
    found = re.findall(r"^[ |]{1,14}(\w+)(?:=(\S+))? {2,}\w", rows, re.MULTILINE)
    return {name: ast.literal_eval(default or "...") for name, default in found}


def takes(make, name):
    """A wrong value is refused too, but in other words."""
    try:
        with suppress(ValueError):
            make(**{name: None})
    except TypeError as error:
        return str(error).startswith(f"{name} must")
    return True


def taken(make):
    return {name for name in config.AnyOptions.__annotations__ if takes(make, name)}


def settings(make, **options):
    """What the core and the host of such a pool go by."""
    found = {}
    new_core = config.Config.new_core

    class Spy:
        def __getattr__(self, name):
            return getattr(lib, name)

        def anp_core_new(self, fields, *others):
            found.update((name, getattr(fields, name)) for name in dir(fields) if name != "name")
            return lib.anp_core_new(fields, *others)

        def anp_core_resize(self, core, sizes, error):
            found["sizes"] = ffi.buffer(sizes)[:]
            return lib.anp_core_resize(core, sizes, error)

    def note_hosts_options(self, capabilities):
        found.update(vars(BlockErrors(self, resets=False, validates=False)))
        found.update(inline=self.inline, callbacks=self.given_callbacks().keys())
        return new_core(self, capabilities)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(config, "lib", Spy())
        patch.setattr(config.Config, "new_core", note_hosts_options)
        make(**options)
    assert "max_size" in found
    return found


def wrong_defaults(documented, make):
    """The options for which giving the listed default is not the same as giving nothing."""
    usual = settings(make)
    return {
        name
        for name, default in listed(documented).items()
        if default is not ... and settings(make, **{name: default}) != usual
    }
