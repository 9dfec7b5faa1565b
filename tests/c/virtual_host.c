#include "virtual_host.h"

#include <string.h>

#include "audit.h"

typedef struct worker {
    anp_ticket ticket;
    anp_job job; /* of kind NONE between jobs */
    int64_t ends_at;
} worker;

virtual_backend backend;
anp_core *core;

static worker workers[256];
static acquirer acquirers[1024];
static char resources[4096]; /* a resource is the address of the byte that has its number */
static int worker_count, acquirer_count;

static void begin_job(worker *self)
{
    anp_job *job = &self->job;
    int64_t takes = backend.takes[job->kind];
    backend.begun[job->kind]++;
    backend.most_running[job->kind] =
        (int)anp_max(backend.most_running[job->kind], ++backend.running[job->kind]);
    if (job->kind == ANP_JOB_CREATE) {
        CHECK(backend.begun[ANP_JOB_CREATE] < (int)LENGTH(resources));
        job->resource = &resources[backend.begun[ANP_JOB_CREATE]];
    } else if (job->kind == ANP_JOB_VALIDATE &&
               (char *)job->resource <= &resources[backend.silent_up_to]) {
        takes = ANYPOOL_NEVER;
    } else if (job->kind == ANP_JOB_EVENT) {
        backend.events[job->event.kind]++;
        backend.last_message[job->event.kind] = job->event.report.error;
    }
    self->ends_at = takes == ANYPOOL_NEVER ? takes : virtual_now + MILLISECONDS(takes);
}

static void finish_job(worker *self)
{
    static const anypool_error failure = {.message = "it is dead"};
    anp_job *job = &self->job;
    bool fails =
        job->kind == ANP_JOB_VALIDATE && (char *)job->resource <= &resources[backend.dead_up_to];
    backend.running[job->kind]--;
    anp_job_finish(core, &self->ticket,
                   &(anp_outcome){.made = job->resource, .failure = fails ? &failure : NULL});
    job->kind = ANP_JOB_NONE;
}

/* This and the next two return whether anything happened. */
static bool run_worker(worker *self)
{
    if (self->job.kind != ANP_JOB_NONE) {
        bool is_due = virtual_now >= self->ends_at;
        if (is_due) {
            finish_job(self);
        }
        return is_due;
    }
    if (self->ticket.list) { /* it is asleep */
        return false;
    }
    if (anp_job_take(core, &self->ticket, &self->job) != ANP_PENDING ||
        self->job.kind == ANP_JOB_NONE) {
        self->job.kind = ANP_JOB_NONE;
        return false;
    }
    begin_job(self);
    return true;
}

static bool follow(acquirer *self, int status)
{
    self->status = status;
    if (status == ANYPOOL_OK) {
        self->lease = anp_ticket_collect(core, &self->ticket);
        self->waited = (virtual_now - self->asked_at) / ANP_MILLISECOND;
    }
    return status != ANP_PENDING;
}

static bool run_everyone(void)
{
    bool busy = !core->finished && virtual_now >= core->evictor.alarm;
    if (busy) {
        anp_core_run_timers(core);
    }
    while (anp_spawn_take(core)) {
        CHECK(worker_count < (int)LENGTH(workers));
        anp_request work = {.wait = ANP_WAIT_WORK, .caller = UINT32_MAX, .job_kinds = ANP_ALL_JOBS};
        anp_ticket_queue(core, &workers[worker_count++].ticket, &work);
        busy = true;
    }
    ANP_EACH (worker, each, workers, worker_count) {
        busy |= run_worker(each);
    }
    ANP_EACH (acquirer, each, acquirers, acquirer_count) {
        if (each->status == ANP_PENDING && each->ticket.woken) {
            busy |= follow(each, anp_ticket_poll(core, &each->ticket));
        }
    }
    return busy;
}

/* Does all that is due, and then moves the clock on to the next thing, but not past 'end'. */
static void step(int64_t end)
{
    while (run_everyone()) {
        virtual_now++;
    }
    audit_core(core);
    int64_t next = core->finished ? end : anp_min(end, core->evictor.alarm);
    ANP_EACH (const worker, each, workers, worker_count) {
        next = each->job.kind == ANP_JOB_NONE ? next : anp_min(next, each->ends_at);
    }
    virtual_now = anp_max(virtual_now, next);
}

void pass_time(int64_t ms)
{
    int64_t end = virtual_now + MILLISECONDS(ms);
    while (virtual_now < end) {
        step(end);
    }
    step(end);
}

void end_endless_calls(void)
{
    ANP_EACH (worker, each, workers, worker_count) {
        each->ends_at = each->ends_at == ANYPOOL_NEVER ? virtual_now : each->ends_at;
    }
    pass_time(0);
}

anypool_stats core_stats(void)
{
    anypool_stats now = {.struct_size = sizeof now};
    anp_core_stats(core, NULL, &now);
    return now;
}

acquirer *ask(uint64_t caller, const char *key)
{
    CHECK(acquirer_count < (int)LENGTH(acquirers));
    acquirer *self = &acquirers[acquirer_count++];
    self->asked_at = virtual_now;
    anp_key_name name = {.bytes = key, .size = key ? strlen(key) : 0, .weight = 1};
    anp_request request = {.wait = ANP_WAIT_LEASE,
                           .key = key ? &name : NULL,
                           .caller = caller,
                           .timeout_ms = ANYPOOL_NEVER};
    if (!anp_lease_take(core, &request, &self->lease)) {
        follow(self, anp_ticket_queue(core, &self->ticket, &request));
    }
    return self;
}

acquirer *await(acquirer *self)
{
    while (self->status == ANP_PENDING) {
        CHECK(virtual_now - self->asked_at < SECONDS(600));
        pass_time(1);
    }
    CHECK_OK(self->status);
    return self;
}

int number_of(const acquirer *self)
{
    return (int)((char *)self->lease.resource - resources);
}

void give_back(acquirer *self)
{
    CHECK_OK(anp_lease_end(core, self->lease.id, false, ANP_RETURNED, NULL));
    self->lease.id = 0;
}

int64_t use(uint64_t caller, const char *key)
{
    acquirer *self = await(ask(caller, key));
    give_back(self);
    return self->waited;
}

void leave_idle(int count, const char *key)
{
    acquirer *first = &acquirers[acquirer_count];
    for (int left = count; left > 0; left--) {
        await(ask(1, key));
    }
    ANP_EACH (acquirer, each, first, count) {
        give_back(each);
    }
    pass_time(2 * SECOND);
}

void open_core(unsigned more_capabilities)
{
    unsigned callbacks = ANP_HAS_DESTROY + ANP_HAS_VALIDATE + ANP_HAS_EVENT_HANDLER;
    anp_host_options host = {.capabilities = callbacks | more_capabilities, .time = &virtual_time};
    if (anp_core_new(&options, &host, &core, &error) != ANYPOOL_OK ||
        anp_core_start(core, &error) != ANYPOOL_OK) {
        FAIL("%s", error.message);
    }
}

void begin_virtual_test(void)
{
    begin_virtual_time(1);
    backend = (virtual_backend){
        .takes = {[ANP_JOB_CREATE] = 10, [ANP_JOB_VALIDATE] = 1, [ANP_JOB_DESTROY] = 1}};
    memset(workers, 0, sizeof workers);
    memset(acquirers, 0, sizeof acquirers);
    worker_count = acquirer_count = 0;
    options = (anypool_options)ANYPOOL_OPTIONS_INIT;
    options.name = "test";
}

void end_virtual_test(void)
{
    memset(backend.takes, 0, sizeof backend.takes);
    backend.silent_up_to = 0;
    anp_core_close(core);
    ANP_EACH (acquirer, each, acquirers, acquirer_count) {
        if (each->lease.id) {
            give_back(each);
        }
    }
    end_endless_calls();
    pass_time(HOUR);
    CHECK(anp_core_is_finished(core));
    CHECK_EQUAL(backend.begun[ANP_JOB_DESTROY], backend.begun[ANP_JOB_CREATE]);
    anp_core_stop(core);
    anp_core_free(core);
}
