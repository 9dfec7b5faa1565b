/* How described calls are made and judged, and which descriptions are refused. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "ffi_kit.h"

typedef struct widget {
    int8_t tiny;
    uint16_t small;
    int32_t medium;
    int64_t large;
    const char *complaint;
} widget;

static widget the_widget;
static int widgets_destroyed;

static void widget_free(widget *self)
{
    CHECK(self == &the_widget);
    widgets_destroyed++;
}

/* Creates twice, since the first call must leave nothing behind for the second. */
static anypool_error outcome_of(anypool_ffi_options *options)
{
    const anypool_ffi_call *usual = CALL(void, widget_free, ANYPOOL_FFI_HANDLE);
    anypool_ffi_options own = *options;
    own.destroy = own.destroy ? own.destroy : usual;
    anypool_factory factory = ANYPOOL_FACTORY_INIT;
    CHECK_EQUAL(anypool_ffi_factory(&own, &factory, NULL), ANYPOOL_OK);
    CHECK(!factory.validate && !factory.reset);
    anypool_error error;
    for (int i = 0; i < 2; i++) {
        void *handle = NULL;
        error = (anypool_error){0};
        widgets_destroyed = 0;
        if (factory.create(factory.context, &handle, &error)) {
            CHECK(handle == &the_widget);
        } else {
            CHECK(error.message[0]);
        }
    }
    factory.dispose(factory.context);
    return error;
}

typedef struct box {
    struct {
        float x, y;
    } corner;
    char label;
    int64_t sides[3];
} box;

static widget *widget_of_everything(int8_t tiny, uint64_t large, float single, double twice,
                                    const char *name, volatile box shape)
{
    CHECK(tiny == -3 && large == UINT64_MAX && single == 1.5F && twice == -2.25);
    CHECK_TEXT(name, "first");
    CHECK(shape.corner.y == 2 && shape.label == 'b' && shape.sides[2] == 6);
    shape.sides[2] = 0;
    return &the_widget;
}

TEST(every_kind_of_argument_arrives_from_a_private_copy)
{
    struct {
        int8_t tiny;
        uint64_t large;
        float single;
        double twice;
        char name[8];
        box shape;
        ffi_type corner_type, box_type;
    } own = {-3,
             UINT64_MAX,
             1.5F,
             -2.25,
             "first",
             {{1, 2}, 'b', {4, 5, 6}},
             {.type = FFI_TYPE_STRUCT},
             {.type = FFI_TYPE_STRUCT}};
    own.corner_type.elements = (ffi_type *[]){&ffi_type_float, &ffi_type_float, NULL};
    own.box_type.elements = (ffi_type *[]){&own.corner_type, &ffi_type_schar,  &ffi_type_sint64,
                                           &ffi_type_sint64, &ffi_type_sint64, NULL};
    anypool_ffi_options *options =
        OPTIONS(.create = CALL(pointer, widget_of_everything,
                               ANYPOOL_FFI_VALUE(&ffi_type_sint8, own.tiny),
                               ANYPOOL_FFI_VALUE(&ffi_type_uint64, own.large),
                               ANYPOOL_FFI_VALUE(&ffi_type_float, own.single),
                               ANYPOOL_FFI_VALUE(&ffi_type_double, own.twice),
                               ANYPOOL_FFI_BUFFER(own.name, sizeof own.name),
                               ANYPOOL_FFI_VALUE(&own.box_type, own.shape)),
                .destroy = CALL(void, widget_free, ANYPOOL_FFI_HANDLE));
    anypool_factory factory = ANYPOOL_FACTORY_INIT;
    CHECK_EQUAL(anypool_ffi_factory(options, &factory, NULL), ANYPOOL_OK);
    CHECK_EQUAL(own.box_type.size, 0);
    memset(&own, 0, sizeof own);
    for (int i = 0; i < 2; i++) {
        void *handle = NULL;
        CHECK(factory.create(factory.context, &handle, &(anypool_error){0}));
        CHECK(handle == &the_widget);
    }
    factory.dispose(factory.context);
}

static widget *widget_new(int error_number)
{
    errno = error_number;
    return error_number ? NULL : &the_widget;
}

TEST(a_null_handle_fails_with_errno)
{
    int cause = EMFILE;
    anypool_error error = outcome_of(
        OPTIONS(.create = CALL(pointer, widget_new, ANYPOOL_FFI_VALUE(&ffi_type_sint, cause))));
    CHECK_TEXT(error.message, "widget_new gave a NULL handle: Too many open files");
    CHECK_EQUAL(error.code, EMFILE);
    CHECK_EQUAL(widgets_destroyed, 0);
}

static int16_t widget_open(widget **out, int16_t status, widget *handle)
{
    CHECK(!*out);
    *out = handle;
    return status;
}

TEST(a_status_is_judged_as_described_and_a_failed_handle_is_destroyed)
{
    static struct {
        anypool_ffi_success success;
        int16_t against, status;
        widget *handle;
        const char *message;
        int destroyed;
    } cases[] = {
        {ANYPOOL_FFI_EQUALS, 0, 0, &the_widget, "", 0},
        {ANYPOOL_FFI_EQUALS, 1, 0, &the_widget, "widget_open returned 0", 1},
        {ANYPOOL_FFI_EQUALS, 0, 7, NULL, "widget_open returned 7", 0},
        {ANYPOOL_FFI_EQUALS, 0, 0, NULL, "widget_open gave a NULL handle", 0},
        {ANYPOOL_FFI_DIFFERS, -1, 0, &the_widget, "", 0},
        {ANYPOOL_FFI_DIFFERS, -1, -1, &the_widget, "widget_open returned -1", 1},
        {ANYPOOL_FFI_AT_LEAST, 0, 0, &the_widget, "", 0},
        {ANYPOOL_FFI_AT_LEAST, 0, -2, &the_widget, "widget_open returned -2", 1},
    };
    for (size_t i = 0; i < LENGTH(cases); i++) {
        void *handle = cases[i].handle;
        anypool_ffi_call *open = CALL(sint16, widget_open, ANYPOOL_FFI_OUT,
                                      ANYPOOL_FFI_VALUE(&ffi_type_sint16, cases[i].status),
                                      ANYPOOL_FFI_VALUE(&ffi_type_pointer, handle));
        open->success = cases[i].success;
        open->status = cases[i].against;
        CHECK_TEXT(outcome_of(OPTIONS(.create = open)).message, cases[i].message);
        CHECK_EQUAL(widgets_destroyed, cases[i].destroyed);
    }
}

static void widget_init(widget **out)
{
    *out = &the_widget;
}

static void widget_clear(widget **handle)
{
    widget_free(*handle);
    *handle = NULL;
}

static anypool_error outcome_of_accepting(const anypool_ffi_call *accept)
{
    return outcome_of(OPTIONS(.create = CALL(void, widget_init, ANYPOOL_FFI_OUT),
                              .destroy = CALL(void, widget_clear, ANYPOOL_FFI_OUT),
                              .accept = accept, .explain = FIELD(pointer, widget, complaint)));
}

TEST(a_field_of_any_width_can_reject_a_handle)
{
    the_widget = (widget){-2, 65535, INT32_MIN, INT64_C(1) << 40, NULL};
    CHECK_TEXT(outcome_of_accepting(FIELD(pointer, widget, complaint)).message, "");
    CHECK_EQUAL(widgets_destroyed, 0);
    CHECK_TEXT(outcome_of_accepting(FIELD(sint8, widget, tiny)).message, "tiny is -2");
    CHECK_EQUAL(widgets_destroyed, 1);
    CHECK_TEXT(outcome_of_accepting(FIELD(uint16, widget, small)).message, "small is 65535");
    CHECK_TEXT(outcome_of_accepting(FIELD(sint32, widget, medium)).message,
               "medium is -2147483648");
    CHECK_TEXT(outcome_of_accepting(FIELD(sint64, widget, large)).message,
               "large is 1099511627776");
    the_widget.complaint = "jammed";
    CHECK_TEXT(outcome_of_accepting(FIELD(pointer, widget, complaint)).message,
               "complaint is not NULL: jammed");
}

static void check_refused(anypool_ffi_options *options, const char *reason)
{
    anypool_factory factory = ANYPOOL_FACTORY_INIT;
    anypool_error error;
    CHECK_EQUAL(anypool_ffi_factory(options, &factory, NULL), ANYPOOL_INVALID_ARGUMENT);
    CHECK_EQUAL(anypool_ffi_factory(options, &factory, &error), ANYPOOL_INVALID_ARGUMENT);
    CHECK_CONTAINS(error.message, reason);
    CHECK(!factory.create);
}

static void check_create_refused(const anypool_ffi_call *create, const char *reason)
{
    check_refused(OPTIONS(.create = create, .destroy = CALL(void, free, ANYPOOL_FFI_HANDLE)),
                  reason);
}

static void check_value_refused(ffi_type type, size_t size, const char *reason)
{
    static const char zeroes[8192];
    anypool_ffi_argument value = {ANYPOOL_FFI_KIND_VALUE, &type, zeroes, size};
    check_create_refused(CALL(void, abort, ANYPOOL_FFI_OUT, value), reason);
}

TEST(a_value_that_cannot_be_passed_safely_is_refused)
{
    ffi_type *members[] = {&ffi_type_schar, &ffi_type_sint32, NULL};
    ffi_type loop = {.type = FFI_TYPE_STRUCT};
    loop.elements = (ffi_type *[]){&loop, NULL};
    ffi_type *many[514] = {NULL};
    for (size_t i = 0; i < 513; i++) {
        many[i] = &ffi_type_sint64;
    }
    check_value_refused(ffi_type_sint64, 4,
                        "create: argument 2 has 4 bytes, but its type describes 8");
    check_value_refused((ffi_type){0, 0, FFI_TYPE_STRUCT, members}, 16, "its type describes 8");
    check_value_refused((ffi_type){5, 1, FFI_TYPE_STRUCT, members}, 5, "a packed struct");
    check_value_refused((ffi_type){0, 0, FFI_TYPE_STRUCT, NULL}, 1, "no members");
    check_value_refused((ffi_type){0, 0, FFI_TYPE_STRUCT, many}, 4104, "past 4096 bytes");
    check_value_refused(loop, 1, "nested too deeply");
    check_value_refused(ffi_type_void, 1, "must be an integer, a float");
}

/* NOLINTBEGIN(clang-analyzer-optin.core.EnumCastOutOfRange): such values are the point */
TEST(a_malformed_call_is_refused)
{
    check_create_refused(&(anypool_ffi_call){0}, "ANYPOOL_FFI_CALL_INIT");
    check_create_refused(&(anypool_ffi_call)ANYPOOL_FFI_CALL_INIT, "result must be");
    check_create_refused(CALL(double, abort, ANYPOOL_FFI_OUT), "result must be");
    check_create_refused(FIELD(pointer, widget, complaint), "function must not be NULL");
    check_create_refused(CALL(sint, abort, ANYPOOL_FFI_BUFFER("", 1)), "must return a pointer");
    check_create_refused(CALL(pointer, abort, ANYPOOL_FFI_HANDLE), "does not exist yet");
    check_create_refused(CALL(sint, abort, ANYPOOL_FFI_OUT, ANYPOOL_FFI_OUT), "2 is a second OUT");
    check_create_refused(CALL(pointer, abort, ANYPOOL_FFI_BUFFER(NULL, 0)), "no data");
    check_create_refused(CALL(pointer, abort, {0}), "needs a type and data");
    check_create_refused(CALL(pointer, abort, {.kind = 9}), "no known kind");
    anypool_ffi_call *call = CALL(sint, abort, ANYPOOL_FFI_OUT);
    call->arguments = NULL;
    check_create_refused(call, "arguments is NULL");
    call->argument_count = 33;
    check_create_refused(call, "at most 32");
    call->success = 3;
    check_create_refused(call, "success must be");
}
/* NOLINTEND(clang-analyzer-optin.core.EnumCastOutOfRange) */

TEST(a_call_that_does_not_suit_its_role_is_refused)
{
    const anypool_ffi_call *create = CALL(void, widget_init, ANYPOOL_FFI_OUT);
    const anypool_ffi_call *destroy = CALL(void, widget_free, ANYPOOL_FFI_HANDLE);
    check_refused(NULL, "ANYPOOL_FFI_OPTIONS_INIT");
    check_refused(&(anypool_ffi_options){0}, "ANYPOOL_FFI_OPTIONS_INIT");
    check_refused(OPTIONS(NULL, destroy), "create is required");
    check_refused(OPTIONS(.create = create), "destroy is required");
    check_refused(OPTIONS(create, .destroy = CALL(void, free, ANYPOOL_FFI_BUFFER("", 1))),
                  "destroy: one argument must be the handle");
    check_refused(OPTIONS(create, destroy, .validate = destroy), "validate: a test needs a result");
    check_refused(OPTIONS(create, destroy, .reset = create), "reset: argument 1 is OUT");
    check_refused(OPTIONS(create, destroy, .reset = FIELD(void, widget, tiny)), "cannot be void");
    check_refused(OPTIONS(create, destroy, .explain = destroy), "explain: it must give a pointer");
}
