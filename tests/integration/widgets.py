"""A small C library that shows how it was called, and FFIs of it in each of CFFI's modes."""

import importlib.util
import subprocess
import sysconfig

import cffi

TYPES = """
    typedef struct { char name[16]; int error; char reason[32]; bool alive; int flag : 1; } widget;
    typedef struct { double x; int16_t tags[3]; } point;
    typedef struct { point at; const char *label; } place;
    typedef union { int i; float f; } either;
    typedef struct { int low : 4; } bits;
    typedef struct { float f; double d; } padded;
    typedef enum { DOWN = -1, UP = 1 } direction;
"""
FUNCTIONS = """
    widget *widget_new(const char *name);
    int widget_open(widget **out, int status);
    widget *widget_of(int8_t, uint64_t, float, double, direction, bool, place, const int *);
    widget *from_either(either);
    widget *from_bits(bits);
    widget *from_padded(padded);
    widget *from_partial(struct partial);
    widget *from_packed(struct packed);
    widget *from_many(int, ...);
    widget *from_hook(void (*)(widget *));
    void widget_free(widget *);
    void widget_clear(widget **);
    bool widget_is_alive(widget *);
    int widget_set(int error, widget *);
    double widget_weight(widget *);
    void not_for_widgets(point *);
    int count(int what);
    int await_count(int what, int at_least);
"""
PACKED = "struct packed { char c; int i; };"
MADE, FREED, CHECKED, WITH_GIL, ON_PYTHON_THREAD = range(5)

SOURCE = f"""
    #include <stdbool.h>
    #include <stdint.h>
    #include <stdio.h>
    #include <stdlib.h>
    #include <unistd.h>
    {TYPES}
    struct partial {{ int hidden[4]; int shown; }};
    struct __attribute__((packed)) packed {{ char c; int i; }};
"""
BODY = """
    enum { MADE, FREED, CHECKED, WITH_GIL, ON_PYTHON_THREAD };
    static _Atomic int counts[5];
    int count(int what) { return counts[what]; }
    int await_count(int what, int at_least) {
        for (int i = 0; i < 30000 && counts[what] < at_least; i++) usleep(1000);
        return counts[what];
    }
    static void note(int what) {
        counts[ON_PYTHON_THREAD] += PyGILState_GetThisThreadState() != NULL;
        counts[what]++;
    }
    widget *widget_new(const char *name) {
        widget *made = name ? calloc(1, sizeof *made) : NULL;
        if (made) {
            snprintf(made->name, sizeof made->name, "%s", name);
            made->alive = true;
            note(MADE);
        }
        return made;
    }
    int widget_open(widget **out, int status) { *out = widget_new("opened"); return status; }
    widget *widget_of(int8_t a, uint64_t b, float c, double d, direction e, bool f, place g,
                      const int *h) {
        bool right = a == -5 && b == UINT64_MAX && c == 1.5 && d == -2.5 && e == DOWN && f &&
                     g.at.x == 0.25 && g.at.tags[2] == -3 && h[1] == 8;
        return widget_new(right ? g.label : "wrong");
    }
    widget *from_either(either e) { abort(); }
    widget *from_bits(bits b) { abort(); }
    widget *from_padded(padded p) { abort(); }
    widget *from_partial(struct partial p) { abort(); }
    widget *from_packed(struct packed p) { abort(); }
    widget *from_many(int n, ...) { abort(); }
    widget *from_hook(void (*hook)(widget *)) { return widget_new(hook ? "hooked" : "bare"); }
    void widget_free(widget *w) { free(w); note(FREED); }
    void widget_clear(widget **w) { widget_free(*w); }
    bool widget_is_alive(widget *w) { note(CHECKED); return w->alive; }
    int widget_set(int error, widget *w) {
        counts[WITH_GIL] += PyGILState_Check();
        return w->error += error;
    }
    double widget_weight(widget *w) { abort(); }
    void not_for_widgets(point *p) { abort(); }
"""
PYTHON = "void *PyGILState_GetThisThreadState(void); int PyGILState_Check(void);"


def _declared(partial):
    ffi = cffi.FFI()
    ffi.cdef(PACKED, packed=True)
    ffi.cdef(f"{TYPES} {partial} {FUNCTIONS}")
    return ffi


def _compile(source, built, *flags):
    subprocess.run(["cc", "-shared", "-fPIC", *flags, source, "-o", built], check=True)


def build_library(folder):
    source, built = folder / "widgets.c", folder / "libwidgets.so"
    source.write_text(SOURCE + PYTHON + BODY)
    _compile(source, built)
    return built


def in_abi_mode(library):
    ffi = _declared("struct partial;")
    return ffi, ffi.dlopen(str(library))


def in_api_mode(folder):
    ffi = _declared("struct partial { int shown; ...; };")
    ffi.set_source("_widgets", SOURCE + BODY)
    source, built = folder / "_widgets.c", folder / "_widgets.so"
    ffi.emit_c_code(str(source))
    _compile(source, built, "-D_CFFI_NO_LIMITED_API", f"-I{sysconfig.get_path('include')}")
    spec = importlib.util.spec_from_file_location("_widgets", built)
    module = importlib.util.module_from_spec(spec)
    return module.ffi, module.lib
