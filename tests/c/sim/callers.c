/* The threads that borrow resources and return them, by every path that a host can take. */
#include <stdlib.h>

#include "world.h"

/* The pause after an acquire has failed. */
#define RETRY_PAUSE MILLISECONDS(10)

static void ask(actor *running);

static void note_answer(const task *self, int status)
{
    if (!world.resting) {
        world.order = anp_scramble(world.order + self->chance.number) + (uint64_t)status;
    }
}

static bool varies(const task *self)
{
    return happens(self->member->group->variety_percent);
}

void note_wait(task *caller)
{
    tally *own = tally_of(caller->member);
    if (world.measuring && caller->asked_at) {
        if (own->wait_count % 4096 == 0) {
            int64_t *waits = realloc(own->waits, (own->wait_count + 4096) * sizeof *waits);
            CHECK(waits);
            own->waits = waits;
        }
        own->waits[own->wait_count++] = virtual_now - caller->asked_at;
    }
    caller->asked_at = 0;
}

/* --- Ending a lease --- */

static void rest(task *self, int status)
{
    (void)status;
    draw_from(&self->chance);
    const group *kind = self->member->group;
    if (!world.resting && happens(kind->refresh_percent)) {
        note_fresh_start(self->member, NULL);
        anp_core_refresh(self->member->core, NULL, NULL);
    }
    then(self, ask, random_below(2 * kind->pause) + MICROSECONDS(1));
}

static void end_lease(task *self, bool resetting, anp_ending ending, const anypool_error *error)
{
    anp_core *core = self->member->core;
    int status = ANYPOOL_OK;
    if (ending != ANP_RETURNED || !anp_fast_release(core, self->lease.id, resetting)) {
        anp_lease_ending how = {self->lease.id, resetting, ending, error};
        status = anp_lease_end_inline(core, &self->ticket, self->number, &how);
    }
    CHECK(status == ANYPOOL_OK || status == ANP_RUN_JOB);
    self->gives_up_at = ANYPOOL_NEVER;
    follow_ticket(self, status, rest);
}

static void end_reset(actor *running)
{
    task *self = task_of(running);
    const anypool_error *failure = end_job(self, false).failure;
    end_lease(self, true, failure ? ANP_RESET_FAILED : self->ending, failure);
}

static void begin_reset(task *self)
{
    int status =
        anp_lease_begin_reset(self->member->core, self->number, &self->lease, self->ending);
    if (status == ANP_PENDING) {
        self->job = (anp_job){.kind = ANP_JOB_RESET, .resource = self->lease.resource};
        then(self, end_reset, begin_job(self));
    } else if (status == ANP_RUN_JOB) {
        end_lease(self, true, self->ending, NULL);
    } else {
        CHECK_EQUAL(status, ANYPOOL_OK);
        rest(self, status);
    }
}

static anp_ending choose_ending(const task *self)
{
    if (happens(self->member->group->discard_percent)) {
        return happens(80) ? ANP_DISCARDED : ANP_DROPPED;
    }
    return varies(self) && happens(25) ? ANP_SUSPECT : ANP_RETURNED;
}

static void give_back(actor *running)
{
    task *self = task_of(running);
    anp_core *core = self->member->core;
    const group *kind = self->member->group;
    return_resource(self);
    if (kind->has_items) {
        return_items(self);
    }
    draw_from(&self->chance);
    self->ending = choose_ending(self);
    bool resets = anp_host_has(kind->host, ANP_HAS_RESET);
    if (self->ending == ANP_DISCARDED && varies(self)) {
        anp_lease_blame(core, self->lease.id, "an error");
    }
    if (self->ending == ANP_RETURNED && resets && varies(self)) {
        CHECK_EQUAL(anp_lease_reset_later(core, self->lease.id), ANYPOOL_OK);
        rest(self, ANYPOOL_OK);
    } else if (resets && (self->ending == ANP_RETURNED || self->ending == ANP_SUSPECT)) {
        begin_reset(self);
    } else if (self->ending == ANP_RETURNED && kind->host.max_idle &&
               anp_lease_return_unless_surplus(core, self->lease.id)) {
        rest(self, ANYPOOL_OK);
    } else {
        end_lease(self, false, self->ending, NULL);
    }
}

void end_endless_lease(task *caller)
{
    if (caller->actor.step == give_back) {
        wake(&caller->actor);
    }
}

/* --- Getting one --- */

static void use_lease(task *self)
{
    if (self->member->group->has_items) {
        borrow_items(self);
    }
    borrow_resource(self);
    note_wait(self);
    note_answer(self, ANYPOOL_OK);
    self->member->uses += world.measuring;
    draw_from(&self->chance);
    int64_t span = random_about(meets_trouble() ? SECONDS(5) : self->member->group->use);
    span += ((const sim_resource *)self->lease.resource)->uses == 1 ? world.setting->warm_up : 0;
    then(self, give_back, self->is_endless && !world.resting ? ANYPOOL_NEVER : span);
}

static void take_answer(task *self, int status)
{
    if (status == ANYPOOL_OK) {
        self->lease = anp_ticket_collect(self->member->core, &self->ticket);
        use_lease(self);
    } else {
        note_answer(self, status);
        tally_of(self->member)->refusals += world.measuring && status != ANYPOOL_TIMEOUT;
        draw_from(&self->chance);
        self->asked_at = varies(self) ? 0 : self->asked_at;
        then(self, ask, random_about(anp_max(RETRY_PAUSE, self->member->group->use / 2)));
    }
}

static void end_check(actor *running)
{
    task *self = task_of(running);
    const anypool_error *failure = end_job(self, false).failure;
    anp_mark_checking(anp_slot_head_for_lease(self->member->core, self->lease.id), false);
    if (failure) {
        end_lease(self, false, ANP_CHECK_FAILED, failure);
    } else {
        use_lease(self);
    }
}

static bool take_from_cache(task *self, const anp_request *request)
{
    anp_core *core = self->member->core;
    bool must_check = anp_head_of(core)->checks_cached;
    if ((must_check && request->timeout_ms == 0) ||
        !(request->key ? anp_fast_acquire_keyed(core, request->key, self->number, &self->lease)
                       : anp_fast_acquire(core, anp_this_thread(), self->number, &self->lease))) {
        return false;
    }
    if (must_check) {
        anp_mark_checking(anp_slot_head_for_lease(core, self->lease.id), true);
        self->job = (anp_job){.kind = ANP_JOB_VALIDATE, .resource = self->lease.resource};
        then(self, end_check, begin_job(self));
    } else {
        use_lease(self);
    }
    return true;
}

static void queue(task *self, anp_request request)
{
    member *owner = self->member;
    int64_t span = anp_from_ms(request.timeout_ms);
    bool is_on_loop = varies(self);
    self->cancels = varies(self);
    /* On an event loop, the core keeps the deadline. */
    self->gives_up_at = is_on_loop ? ANYPOOL_NEVER : anp_after(virtual_now, span);
    if (self->cancels) {
        self->gives_up_at = virtual_now + random_below(2 * world.setting->create);
    }
    request.runs_inline = !is_on_loop;
    follow_ticket(self,
                  is_on_loop ? anp_ticket_post(owner->core, &self->ticket, &request, &owner->inbox,
                                               &self->actor)
                             : anp_ticket_queue(owner->core, &self->ticket, &request),
                  take_answer);
}

/* A caller that has failed usually asks for the same key again, and all its tries are one wait. */
static void ask(actor *running)
{
    task *self = task_of(running);
    const group *kind = self->member->group;
    anp_ticket_disarm(self->member->core, &self->ticket);
    if (world.resting) {
        return;
    }
    draw_from(&self->chance);
    if (!self->asked_at) {
        self->asked_at = virtual_now;
        self->key = (char)random_below(kind->keys);
    }
    anp_key_name name = name_of(&self->key);
    anp_request request = {.wait = ANP_WAIT_LEASE,
                           .key = kind->keys ? &name : NULL,
                           .caller = self->number,
                           .timeout_ms = kind->never_waits ? 0 : ANYPOOL_NEVER};
    if (varies(self) && happens(25)) {
        request.timeout_ms = anp_core_acquire_timeout_ms(self->member->core);
    } else if (varies(self)) {
        request.timeout_ms =
            random_below(4 * (kind->use + world.setting->create)) / ANP_MILLISECOND;
    }
    request.head_start_ms = varies(self) ? random_below(2000) - 1000 : 0;
    self->tried_at = virtual_now;
    if (kind->has_items) {
        request.key = NULL;
        request.choice = make_choice(self);
    } else if (take_from_cache(self, &request)) {
        return;
    }
    if (anp_lease_take(self->member->core, &request, &self->lease)) {
        use_lease(self);
    } else {
        queue(self, request);
    }
}

void add_caller(member *owner, int index)
{
    const group *kind = owner->group;
    task *self = add_task(owner, ask);
    self->chance.number = (uint64_t)index;
    self->is_endless = index < kind->endless_leases;
    draw_from(&self->chance);
    int64_t delay = self->is_endless ? 0 : random_below(kind->pause + MILLISECONDS(100));
    run_at(&self->actor, virtual_now + kind->begins_after + delay);
}
