#include "kit.h"

#include <stdlib.h>
#include <string.h>

static anypool_clock *manual_clock;
static resource *own_resources[UCHAR_MAX + 1];

void check_text(const char *file, int line, const char *actual, const char *expected)
{
    if (strcmp(actual, expected) != 0) {
        fail_at(file, line, "got \"%s\", not \"%s\"", actual, expected);
    }
}

void use_items(void)
{
    const anypool_options defaults = ANYPOOL_ITEM_OPTIONS_INIT;
    options.max_size = defaults.max_size;
    options.max_per_key = defaults.max_per_key;
    options.spread = defaults.spread;
    manual_clock = options.clock;
    options.clock = NULL;
    factory.create = NULL;
    factory.destroy = NULL;
    factory.validate = NULL;
    memset((void *)own_resources, 0, sizeof own_resources);
}

void use_create(void)
{
    use_keys();
    factory.destroy = fake_factory().destroy;
}

void use_validate(void)
{
    factory.validate = fake_factory().validate;
}

void use_manual_clock(void)
{
    options.clock = manual_clock;
}

static size_t name_items(const char *letters, anypool_item *items)
{
    size_t count = letters ? strlen(letters) : 0;
    for (size_t i = 0; i < count; i++) {
        items[i] = (anypool_item){&letters[i], 1, NULL};
    }
    return count;
}

size_t list_items(const char *letters, anypool_item *items)
{
    size_t count = name_items(letters, items);
    for (size_t i = 0; i < count && !factory.create_keyed; i++) {
        resource **own = &own_resources[(unsigned char)letters[i]];
        if (!*own) {
            CHECK(fake_create_keyed(&fake, (char[]){letters[i], '\0'}, 1, (void **)own, &error));
        }
        items[i].resource = *own;
    }
    return count;
}

anypool_status try_open_items(const char *letters)
{
    anypool_item items[26];
    size_t count = list_items(letters, items);
    return anypool_open_items(items, count, &factory, &options, &pool, &error);
}

void open_items(const char *letters)
{
    if (try_open_items(letters) != ANYPOOL_OK) {
        FAIL("the pool did not open: %s", error.message);
    }
}

anypool_status set_items(const char *letters)
{
    anypool_item items[26];
    size_t count = list_items(letters, items);
    return anypool_set_items(pool, items, count, &error);
}

void rest(const char *key, int64_t span_ms)
{
    CHECK_OK(anypool_rest(pool, key, strlen(key), span_ms, NULL));
}

void prepare(caller *self, int64_t timeout_ms)
{
    self->done = false;
    memset(self->got, 0, sizeof self->got);
    self->request = (anypool_request){
        .struct_size = sizeof self->request,
        .timeout_ms = timeout_ms,
        .head_start_ms = self->head_start_ms,
        .among = self->among ? self->named[0] : NULL,
        .among_count = name_items(self->among, self->named[0]),
        .avoid = self->avoid ? self->named[1] : NULL,
        .avoid_count = name_items(self->avoid, self->named[1]),
        .prefer = name_items(self->prefer, self->named[2]) ? self->named[2] : NULL,
        .leases = self->count ? self->leases : NULL,
        .count = self->count,
    };
}

static int compare_letters(const void *one, const void *other)
{
    return *(const char *)one - *(const char *)other;
}

void note_answer(caller *self, anypool_status status, anypool_lease lease)
{
    if (self->count) {
        CHECK(!lease.resource && !lease.id);
    } else {
        self->leases[0] = lease;
    }
    for (size_t i = 0; i < (self->count ? self->count : 1); i++) {
        if (status != ANYPOOL_OK) {
            CHECK(!self->leases[i].resource && !self->leases[i].id);
            continue;
        }
        anypool_item item;
        CHECK_OK(anypool_get_item(pool, self->leases[i], &item));
        self->held[i] = hold(item.key, self->leases[i]);
        self->got[i] = self->held[i]->key[0];
    }
    qsort(self->got, strlen(self->got), 1, compare_letters);
    self->status = status;
    self->done = true;
}

static void *make_call(void *argument)
{
    caller *self = argument;
    anypool_lease lease;
    anypool_status status = anypool_acquire_with(pool, &self->request, &lease, &self->error);
    note_answer(self, status, lease);
    return NULL;
}

anypool_status call(caller *self, int64_t timeout_ms)
{
    prepare(self, timeout_ms);
    make_call(self);
    return self->status;
}

void start(caller *self, int64_t timeout_ms)
{
    prepare(self, timeout_ms);
    uint32_t ahead = stats().waiting;
    self->thread = start_thread(make_call, self);
    EVENTUALLY(stats().waiting > ahead || self->done);
}

anypool_status finish(caller *self)
{
    join_thread(self->thread);
    return self->status;
}

const char *got(caller *self)
{
    return finish(self) == ANYPOOL_OK ? self->got : self->error.message;
}

void release_all(caller *self)
{
    for (size_t i = 0; self->got[i]; i++) {
        release(self->held[i]);
    }
}

static resource *serve(caller *self)
{
    if (call(self, PATIENCE) != ANYPOOL_OK) {
        FAIL("acquire failed: %s", self->error.message);
    }
    return self->held[0];
}

resource *take(const char *among)
{
    return serve(&(caller){.among = among});
}

resource *take_preferring(const char *key)
{
    return serve(&(caller){.prefer = key});
}

const char *turns(int count)
{
    static char letters[256];
    CHECK(count < (int)sizeof letters);
    for (int i = 0; i < count; i++) {
        resource *held = take(NULL);
        letters[i] = held->key[0];
        release(held);
    }
    letters[count] = '\0';
    return letters;
}

int count_of(char letter, const char *text)
{
    int count = 0;
    for (; *text; text++) {
        count += *text == letter;
    }
    return count;
}

void blame(resource *held, bool at_fault)
{
    CHECK_OK(anypool_blame(pool, *lease_of(held, held->lent - 1), at_fault));
}
