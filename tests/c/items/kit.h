/* What the tests of items share. Each key is one letter, so "abc" is a list of three. An item that
 * is lent itself is one of the fake's resources, and so has the same checks. */
#ifndef ITEMS_KIT_H
#define ITEMS_KIT_H

#include "fixture.h"

/* A test whose pool has the defaults of items, no create, no validate, and no manual clock. */
#define ITEM_TEST(name)                                                                            \
    static void body_of_##name(void);                                                              \
    TEST(name)                                                                                     \
    {                                                                                              \
        use_items();                                                                               \
        body_of_##name();                                                                          \
    }                                                                                              \
    static void body_of_##name(void)

#define CHECK_TEXT(actual, expected) check_text(__FILE__, __LINE__, actual, expected)
#define CHECK_ITEM(held, expected) CHECK_TEXT((held)->key, expected)
void check_text(const char *file, int line, const char *actual, const char *expected);

/* These come before open_items. */
void use_items(void);
void use_create(void);
void use_validate(void);
void use_manual_clock(void);

/* Fills in an item for each letter, and returns how many. 'letters' must outlast them. */
size_t list_items(const char *letters, anypool_item *items);
anypool_status try_open_items(const char *letters);
void open_items(const char *letters);
anypool_status set_items(const char *letters);
void rest(const char *key, int64_t span_ms);

/* One request, and its answer. A test sets some of the first five. */
typedef struct caller {
    const char *among, *avoid, *prefer;
    size_t count;
    int64_t head_start_ms;

    anypool_request request;
    anypool_item named[3][8];
    anypool_lease leases[4];
    pthread_t thread;
    atomic_bool done;
    anypool_status status;
    anypool_error error;
    resource *held[4];
    char got[5]; /* their letters, in the order of the alphabet */
} caller;

void prepare(caller *self, int64_t timeout_ms);
void note_answer(caller *self, anypool_status status, anypool_lease lease);
anypool_status call(caller *self, int64_t timeout_ms);
/* Calls on another thread, and returns once that is in the queue, or has its answer. */
void start(caller *self, int64_t timeout_ms);
anypool_status finish(caller *self);
/* Finishes, and returns the caller's letters, or else its error. */
const char *got(caller *self);
void release_all(caller *self);

/* These fail the test unless they are served. 'among' may be NULL. */
resource *take(const char *among);
resource *take_preferring(const char *key);
/* Borrows and releases this many times, and returns the letters in that order. */
const char *turns(int count);
int count_of(char letter, const char *text);
void blame(resource *held, bool at_fault);

#endif
