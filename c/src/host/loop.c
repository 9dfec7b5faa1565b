/* The public calls through which an event loop borrows. Each request is a ticket, which the core
 * puts in the loop's inbox when it has ended. */
#include <stdlib.h>
#include <string.h>

#include "handle.h"
#include "ticket.h"

typedef void done_function(void *context, anypool_status status, anypool_lease lease,
                           const anypool_error *error);

/* A request's id is a serial number, above the index of its record. Records are used again, so a
 * stale id finds its record, but does not match it. */
typedef struct request_record {
    uint64_t id;
    done_function *done; /* NULL while the record is free */
    void *context;
    anp_choice *choice; /* the record's own, or NULL */
    bool is_due;
    anp_link link; /* in the loop's due or free records */
    anp_ticket ticket;
} request_record;

struct anypool_loop {
    anypool *pool;
    anp_c_host *host; /* retained */
    anp_wakeups inbox;
    request_record **records;
    uint32_t count, capacity;
    anp_list due; /* taken from the inbox, for the present run to deliver */
    anp_list free;
    uint32_t serial; /* starts at random, so that another loop's ids do not match either */
    unsigned runs;   /* the calls of anypool_loop_run that are under way */
    bool freed;      /* during one of those */
};

static bool is_usable(const anypool_loop *loop)
{
    return loop && !loop->freed && !anp_is_inherited(loop->host->core);
}

anypool_status anypool_loop_open(anypool *pool, anypool_loop **loop, anypool_error *error)
{
    if (!loop) {
        return anp_refuse(error, "loop must not be NULL");
    }
    *loop = NULL;
    anp_core *core;
    anypool_status status = anp_find_core(pool, &core, error);
    if (status != ANYPOOL_OK) {
        return status;
    }
    anypool_loop *made = calloc(1, sizeof *made);
    if (!made) {
        return anp_lack_memory(error);
    }
    int failure = anp_descriptor_open(&made->inbox.descriptor);
    if (failure) {
        free(made);
        anp_say(error, "cannot open a descriptor: %s", anp_errno_text(failure));
        return ANYPOOL_NO_MEMORY;
    }
    made->pool = pool;
    made->serial = (uint32_t)anp_random_seed();
    made->host = anp_host_of(pool);
    anp_c_host_retain(made->host);
    *loop = made;
    return ANYPOOL_OK;
}

anypool_fd anypool_loop_fd(const anypool_loop *loop)
{
    return (anypool_fd)(is_usable(loop) ? loop->inbox.descriptor.reader : -1);
}

/* The field is cleared first, so that a child that is forked meanwhile frees nothing twice. */
static anp_choice *take_choice(request_record *record)
{
    anp_choice *choice = record->choice;
    record->choice = NULL;
    return choice;
}

static void free_record(anypool_loop *loop, request_record *record)
{
    if (record->is_due) {
        anp_list_remove(&loop->due, &record->link);
    }
    record->is_due = false;
    record->done = NULL;
    free(take_choice(record));
    anp_list_append(&loop->free, &record->link);
}

/* Not realloc: if another thread forked just after that, the child would free the table twice. */
static bool grow_table(anypool_loop *loop)
{
    uint32_t capacity = loop->capacity ? 2 * loop->capacity : 8;
    request_record **old = loop->records;
    request_record **records = (request_record **)calloc(capacity, sizeof *records);
    if (!records) {
        return false;
    }
    if (old) {
        memcpy((void *)records, (const void *)old, loop->count * sizeof *records);
    }
    loop->records = records;
    loop->capacity = capacity;
    free((void *)old);
    return true;
}

static bool add_record(anypool_loop *loop)
{
    bool has_room = loop->count < loop->capacity || grow_table(loop);
    request_record *record = has_room ? malloc(sizeof *record) : NULL;
    if (record) {
        record->id = loop->count;
        record->choice = NULL;
        record->is_due = false;
        loop->records[loop->count++] = record;
        free_record(loop, record);
    }
    return record != NULL;
}

static request_record *take_record(anypool_loop *loop)
{
    if (!loop->free.last && !add_record(loop)) {
        return NULL;
    }
    request_record *record = ANP_CONTAINER(loop->free.last, request_record, link);
    anp_list_remove(&loop->free, &record->link);
    loop->serial = (loop->serial % UINT32_MAX) + 1;
    record->id = ((uint64_t)loop->serial << 32U) | (uint32_t)record->id;
    return record;
}

static anypool_status read_request(const anypool_loop *loop, const anypool_request *given,
                                   anp_key_name *name, anp_choice **choice, anp_request *request)
{
    anypool_request own = ANYPOOL_REQUEST_INIT;
    if ((given && anp_read_request(given, &own, NULL) != ANYPOOL_OK) ||
        !anp_is_timeout(own.timeout_ms)) {
        return ANYPOOL_INVALID_ARGUMENT;
    }
    const anp_core *core = loop->host->core;
    *name = (anp_key_name){.bytes = own.key, .size = own.key_size};
    *request = (anp_request){
        .wait = ANP_WAIT_LEASE,
        .key = own.key || own.key_size ? name : NULL,
        .caller = anp_this_thread()->id,
        .timeout_ms =
            own.timeout_ms == ANYPOOL_DEFAULT ? anp_core_acquire_timeout_ms(core) : own.timeout_ms,
        .head_start_ms = own.head_start_ms,
    };
    if (anp_names_items(&own) || (request->key && loop->host->setup.has_items)) {
        request->key = NULL;
        return anp_copy_choice(loop->host, &own, choice, NULL);
    }
    return anp_check_acquire_key(loop->host, request->key, NULL);
}

anypool_status anypool_loop_acquire(anypool_loop *loop, const anypool_request *request,
                                    done_function *done, void *context, uint64_t *id)
{
    if (id) {
        *id = 0;
    }
    anp_key_name name;
    anp_request wanted;
    anp_choice *choice = NULL;
    anypool_status status = is_usable(loop) && done
                                ? read_request(loop, request, &name, &choice, &wanted)
                                : ANYPOOL_INVALID_ARGUMENT;
    if (status != ANYPOOL_OK) {
        return status;
    }
    anypool_error refusal;
    bool refused = wanted.key && anp_weigh_key(loop->pool, &name, &refusal) != ANYPOOL_OK;
    if (refused && !is_usable(loop)) {
        return ANYPOOL_INVALID_ARGUMENT; /* weigh forked, and this is the child */
    }
    request_record *record = take_record(loop);
    if (!record) {
        free(choice);
        return ANYPOOL_NO_MEMORY;
    }
    wanted.choice = record->choice = choice;
    record->done = done;
    record->context = context;
    if (refused) {
        anp_ticket_post_refusal(loop->host->core, &record->ticket, &refusal, &loop->inbox, record);
    } else {
        anp_ticket_post(loop->host->core, &record->ticket, &wanted, &loop->inbox, record);
    }
    if (id) {
        *id = record->id;
    }
    return ANYPOOL_OK;
}

bool anypool_loop_cancel(anypool_loop *loop, uint64_t id)
{
    request_record *record =
        is_usable(loop) && (uint32_t)id < loop->count ? loop->records[(uint32_t)id] : NULL;
    bool pending = record && record->id == id && record->done;
    if (pending) {
        anp_ticket_disarm(loop->host->core, &record->ticket);
        anp_ticket_cancel(loop->host->core, &record->ticket);
        free_record(loop, record);
    }
    return pending;
}

/* The record is freed first, so that 'done' may use it again, and cannot cancel it. */
static void deliver(anypool_loop *loop, request_record *record)
{
    anp_core *core = loop->host->core;
    anypool_status status = (anypool_status)anp_ticket_poll(core, &record->ticket);
    anypool_lease lease = {0};
    anypool_error error;
    if (status == ANYPOOL_OK) {
        lease = anp_ticket_collect(core, &record->ticket);
        lease = record->choice && record->choice->count ? (anypool_lease){0} : lease;
    } else {
        anp_name_holder(anp_ticket_report(&record->ticket), &error);
    }
    done_function *done = record->done;
    free_record(loop, record);
    done(record->context, status, lease, status == ANYPOOL_OK ? NULL : &error);
}

static void free_memory(anypool_loop *loop)
{
    for (uint32_t index = 0; index < loop->count; index++) {
        free(loop->records[index]->choice);
        free(loop->records[index]);
    }
    free((void *)loop->records);
    free(loop);
}

/* Delivers only what is due at the start. Otherwise a 'done' that asks again could starve the event
 * loop. */
static void deliver_due(void *argument)
{
    anypool_loop *loop = argument;
    request_record *record;
    while ((record = anp_inbox_take(loop->host->core, &loop->inbox)) != NULL) {
        record->is_due = true;
        anp_list_append(&loop->due, &record->link);
    }
    while (loop->due.first && is_usable(loop)) {
        deliver(loop, ANP_CONTAINER(loop->due.first, request_record, link));
    }
}

/* Also runs if the thread is cancelled in a 'done'. Only then can anything still be due. */
static void end_run(void *argument)
{
    anypool_loop *loop = argument;
    if (is_usable(loop)) {
        anp_inbox_rearm(loop->host->core, &loop->inbox);
        if (loop->due.first) {
            anp_descriptor_signal(loop->inbox.descriptor);
        }
    }
    if (--loop->runs == 0 && loop->freed) {
        free_memory(loop);
    }
}

void anypool_loop_run(anypool_loop *loop)
{
    if (is_usable(loop)) {
        loop->runs++;
        anp_call_with_cleanup(deliver_due, end_run, loop);
        end_run(loop);
    }
}

void anypool_loop_free(anypool_loop *loop)
{
    if (!loop || loop->freed) {
        return;
    }
    int cancellation = anp_cancellation_disable();
    if (is_usable(loop)) {
        for (uint32_t index = 0; index < loop->count; index++) {
            anypool_loop_cancel(loop, loop->records[index]->id);
        }
        anp_c_host_release(loop->host);
    }
    anp_descriptor_close(loop->inbox.descriptor);
    anp_cancellation_restore(cancellation);
    loop->freed = true;
    if (loop->runs == 0) {
        free_memory(loop);
    }
}
