/* Opens the pools, plays their host, and takes a run through its phases. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "audit.h"
#include "world.h"

#define REST SECONDS(4)
#define EVICTOR_IS_LATE_BY MICROSECONDS(30)
/* Longer than any simulated call, lease and back-off together. */
#define LONG_ENOUGH SECONDS(200)

static void run_timers(actor *running)
{
    member *owner = task_of(running)->member;
    if (!owner->core->finished) {
        anp_core_run_timers(owner->core);
    }
    owner->evictor_has_ended = owner->core->finished;
}

static void take_wakeups(member *self)
{
    anp_core *core = self->core;
    core->wakeups.signalled = false;
    for (actor *sleeper; (sleeper = anp_next_waker(core)) != NULL;) {
        wake(sleeper);
    }
    for (uint64_t caller; (caller = anp_next_call_to_cancel(core)) != 0;) {
        cancel_call(self, caller);
    }
    if (anp_spawn_take(core) && spawn_worker(self) != 0) {
        anp_spawn_failed(core, &(anypool_error){.message = "cannot start a thread"});
    }
}

/* A host's part, after any call into the core. */
static void attend_to(member *self)
{
    anp_core *core = self->core;
    for (int left = 2; left > 0 && core->wakeups.signalled; left--) {
        take_wakeups(self);
    }
    for (actor *sleeper; self->inbox.signalled;) {
        sleeper = anp_inbox_take(core, &self->inbox);
        self->inbox.signalled = sleeper != NULL;
        if (sleeper) {
            wake(sleeper);
        }
    }
    if (self->membership) {
        attend_to_cap(self);
    }
    CHECK(!core->finished || self->evictor_has_ended || core->evictor.alarm <= virtual_now);
    actor *evictor = &self->evictor->actor;
    int64_t alarm = anp_after(anp_max(core->evictor.alarm, virtual_now), EVICTOR_IS_LATE_BY);
    if (!self->evictor_has_ended && (!evictor->is_due || alarm < evictor->entry.order)) {
        run_at(evictor, alarm);
    }
}

static void audit_member(const member *self)
{
    if (!world.setting->unaudited) {
        audit_core(self->core);
    }
}

/* The audit before the step sees what time alone should have brought about. */
static void take_step(task *self)
{
    audit_member(self->member);
    anp_own_thread = self->thread;
    self->actor.step(&self->actor);
    self->thread = anp_own_thread;
    attend_to(self->member);
    audit_member(self->member);
    if (self->member->group->lends_items && self->member->membership) {
        watch_items();
    }
}

/* A time in the past, unless it may not run now. */
static int64_t held_until(const task *self, int64_t end)
{
    const member *owner = self->member;
    if (world.measuring &&
        (owner->group->stops || (owner->group->workers_rest && is_worker(self)))) {
        return end + 1;
    }
    return is_worker(self) ? owner->workers_rest_until : 0;
}

static void run_for(int64_t span)
{
    int64_t end = virtual_now + span;
    for (actor *next; (next = next_actor(end)) != NULL;) {
        int64_t until = held_until(task_of(next), end);
        if (until > virtual_now) {
            run_at(next, until);
        } else {
            take_step(task_of(next));
        }
    }
    ANP_EACH (const member, each, world.members, world.member_count) {
        audit_member(each);
    }
}

static void open_core(member *self, anypool_global_cap *cap)
{
    const group *kind = self->group;
    anypool_options options = kind->options;
    options.name = "simulated";
    options.global_cap = cap;
    options.clock = self->clock = kind->has_manual_clock ? anypool_clock_new() : NULL;
    anp_host_options host = kind->host;
    host.time = &virtual_time;
    host.capabilities |= kind->has_no_destroy ? 0U : ANP_HAS_DESTROY;
    host.capabilities |= kind->keys ? ANP_HAS_KEYS : 0U;
    host.capabilities |= options.max_weight != ANYPOOL_NEVER ? ANP_HAS_WEIGHTS : 0U;
    host.capabilities |= kind->has_items ? ANP_HAS_ITEMS : 0U;
    host.capabilities |= kind->lends_items ? ANP_HAS_NO_CREATE : 0U;
    anypool_error error;
    if (anp_core_new(&options, &host, &self->core, &error) != ANYPOOL_OK) {
        FAIL("%s", error.message);
    }
    if (kind->evictor_spawns) {
        anp_core_set_spawner(self->core, ANP_ALL_JOBS, spawn_worker, self);
    }
    if (kind->has_items) {
        CHECK_EQUAL(set_items(self, true), ANYPOOL_OK);
    }
    anp_key_name first_key = name_of("");
    if (kind->floor && anp_core_set_key_limits(self->core, &first_key, kind->floor, ANYPOOL_DEFAULT,
                                               &error) != ANYPOOL_OK) {
        FAIL("%s", error.message);
    }
    CHECK_EQUAL(anp_core_start(self->core, NULL), ANYPOOL_OK);
}

static void add_member(const group *kind, anypool_global_cap *cap)
{
    member *self = &world.members[world.member_count++];
    *self = (member){.group = kind,
                     .inbox.descriptor = ANP_NO_DESCRIPTOR,
                     .highest_max_size = kind->options.max_size,
                     .highest_max_weight = kind->options.max_weight};
    open_core(self, cap);
    self->evictor = add_task(self, run_timers);
    for (int index = 0; index < kind->callers; index++) {
        add_caller(self, index);
    }
    if (cap) {
        join_cap(self);
    }
    if (kind->between_commands) {
        add_operator(self);
    }
    attend_to(self);
}

static void add_members(const scenario *setting)
{
    anypool_global_cap_options options = ANYPOOL_GLOBAL_CAP_OPTIONS_INIT;
    options.per_key = setting->per_key ? setting->per_key : ANYPOOL_NEVER;
    options.fail_open = setting->fail_open;
    anypool_global_cap *cap = NULL;
    CHECK(!setting->limit || anp_global_cap_open_hosted("cap", setting->limit, &options, "memory",
                                                        &cap, NULL) == ANYPOOL_OK);
    size_t count = 1;
    ANP_EACH (const group, kind, setting->groups, MOST_GROUPS) {
        count += (size_t)kind->members;
    }
    world.members = calloc(count, sizeof *world.members);
    CHECK(world.members);
    ANP_EACH (const group, kind, setting->groups, MOST_GROUPS) {
        for (int left = kind->members; left > 0; left--) {
            add_member(kind, cap);
        }
    }
    anypool_global_cap_free(cap);
}

static void for_each_task(void (*visit)(task *))
{
    ANP_EACH (const member, each, world.members, world.member_count) {
        for (anp_link *link = each->tasks.first, *next; link; link = next) {
            next = link->next;
            visit(ANP_CONTAINER(link, task, link));
        }
    }
}

static int compare_waits(const void *left, const void *right)
{
    int64_t a = *(const int64_t *)left;
    int64_t b = *(const int64_t *)right;
    return (a > b) - (a < b);
}

static group_figures sum_up(const group *kind, tally *own, double seconds)
{
    group_figures sum = {.creates = (double)own->creates / seconds,
                         .refusals = (double)own->refusals / seconds};
    int64_t fewest = INT64_MAX;
    int64_t most = 1;
    ANP_EACH (const member, each, world.members, world.member_count) {
        if (each->group == kind) {
            sum.uses += (double)each->uses / seconds;
            fewest = anp_min(fewest, each->uses);
            most = anp_max(most, each->uses);
        }
    }
    if (own->wait_count > 0) {
        qsort(own->waits, own->wait_count, sizeof *own->waits, compare_waits);
        sum.fairness = (double)fewest / (double)most;
        sum.median_wait = own->waits[own->wait_count / 2];
        sum.slow_wait = own->waits[own->wait_count * 99 / 100];
        sum.longest_wait = own->waits[own->wait_count - 1];
    }
    free(own->waits);
    return sum;
}

static figures measure(const scenario *setting)
{
    world.exchanges = world.rows_sent = 0;
    world.measuring = true;
    int64_t cpu = thread_cpu_ns();
    run_for(setting->measure);
    cpu = thread_cpu_ns() - cpu;
    for_each_task(note_wait);
    world.measuring = false;
    double seconds = (double)setting->measure / ANP_SECOND;
    figures result = {
        .most_resources = world.most_resources,
        .longest_needless_wait = world.longest_needless_wait,
        .exchanges = (double)world.exchanges / seconds,
        .rows_sent = (double)world.rows_sent / seconds,
        .cpu_per_exchange = (double)cpu / ANP_SECOND / (double)anp_max(world.exchanges, 1),
    };
    for (int index = 0; index < MOST_GROUPS; index++) {
        result.groups[index] = sum_up(&setting->groups[index], &world.tallies[index], seconds);
    }
    return result;
}

static void stop_waiting(task *self)
{
    if (self->is_waiting && self->ticket.wait == ANP_WAIT_LEASE) {
        cancel_wait(self);
        attend_to(self->member);
    }
}

static int busy_tasks;

static void count_if_waiting(task *self)
{
    busy_tasks += self->is_waiting;
}

static bool anyone_waits(void)
{
    busy_tasks = 0;
    for_each_task(count_if_waiting);
    return busy_tasks > 0;
}

static bool any_is_unfinished(void)
{
    bool unfinished = false;
    ANP_EACH (const member, each, world.members, world.member_count) {
        unfinished = unfinished || !each->evictor_has_ended || each->rows[0].text.size > 0;
    }
    return unfinished;
}

static void run_while(bool (*condition)(void), const char *trouble)
{
    for (int64_t end = virtual_now + LONG_ENOUGH; condition(); run_for(MILLISECONDS(250))) {
        if (virtual_now > end) {
            FAIL("%s", trouble);
        }
    }
}

static int64_t count_creates(void)
{
    int64_t creates = 0;
    ANP_EACH (const member, each, world.members, world.member_count) {
        creates += (int64_t)each->core->counts.totals.created;
    }
    return creates;
}

/* Floors and spares may still want permits, and resources may still be replaced. */
static void check_that_exchanges_cease(void)
{
    run_for(REST);
    int64_t exchanges = world.exchanges;
    int64_t creates = count_creates();
    run_for(REST);
    int64_t heartbeats = world.member_count * ((REST / ANP_HEARTBEAT) + 1);
    CHECK(world.exchanges - exchanges <= heartbeats + (20 * (count_creates() - creates)));
}

/* Callers may wait for ever for a key that rests for good, for an empty list of items, or for
 * several that no longer fit together. */
static void restore_keys(member *self)
{
    for (int key = 0; key < self->group->keys; key++) {
        anp_key_name name = name_of(&(char){(char)key});
        bool may_last =
            self->rests_until[key] && (self->clock || self->rests_until[key] == ANYPOOL_NEVER);
        if (may_last || (self->membership && world.has_rests)) {
            note_fresh_start(self, &name);
            anp_core_refresh(self->core, &name, NULL);
        }
        if (self->group->has_items) {
            anp_core_set_key_limits(self->core, &name, 0, ANYPOOL_DEFAULT, NULL);
        }
    }
    if (self->group->has_items) {
        bool has_weights = self->group->options.max_weight != ANYPOOL_NEVER;
        self->highest_max_size = anp_max(self->highest_max_size, 12);
        self->highest_max_weight = anp_max(self->highest_max_weight, 30);
        anp_core_resize(self->core, &(anp_sizes){0, 12, has_weights ? 30 : ANYPOOL_DEFAULT}, NULL);
        CHECK_EQUAL(set_items(self, true), ANYPOOL_OK);
    }
    attend_to(self);
}

static void come_to_rest(const scenario *setting)
{
    world.resting = true;
    for_each_task(end_endless_lease);
    if (setting->trouble) {
        ANP_EACH (member, each, world.members, world.member_count) {
            restore_keys(each);
        }
        /* A rest that was on its way may have reached a pool whose clock stands still. */
        run_for(world.has_rests && setting->limit ? SECONDS(10) : 0);
        ANP_EACH (member, each, world.members,
                  world.has_rests && setting->limit ? world.member_count : 0) {
            restore_keys(each);
        }
        run_while(anyone_waits, "a caller still waits, though all is well and nobody else asks");
        run_for(random_below(REST));
        return;
    }
    for_each_task(stop_waiting);
    if (!setting->failure_percent) {
        check_that_exchanges_cease();
    }
}

static void free_task(task *self)
{
    run_at(&self->actor, ANYPOOL_NEVER);
    free(self);
}

static void close_members(void)
{
    ANP_EACH (member, each, world.members, world.member_count) {
        anp_core_close(each->core);
        attend_to(each);
    }
    run_while(any_is_unfinished, "a closed pool has not finished");
    run_for(MILLISECONDS(100));
    CHECK_EQUAL(world.resources, 0);
    ANP_EACH (member, each, world.members, world.member_count) {
        anp_core_free(each->core);
        if (each->membership) {
            anp_membership_release(each->membership);
        }
        anypool_clock_free(each->clock);
        ANP_EACH (stored_row, row, each->rows, MOST_KEYS) {
            anp_buffer_free(&row->text);
        }
    }
    for_each_task(free_task);
    for (anp_link *link = world.all_resources.first, *next; link; link = next) {
        next = link->next;
        free(ANP_CONTAINER(link, sim_resource, link));
    }
    free(world.members);
}

figures simulate(const scenario *given)
{
    scenario setting = *given;
    ANP_EACH (group, kind, setting.groups, MOST_GROUPS) {
        if (!kind->options.struct_size) {
            kind->options = (anypool_options)ANYPOOL_OPTIONS_INIT;
        }
    }
    /* NOLINTNEXTLINE(concurrency-mt-unsafe): there is one thread */
    world = (sim_world){.setting = &setting, .tracing = getenv("ANYPOOL_TRACE") != NULL};
    snprintf(failure_context, sizeof failure_context, "with seed %" PRIu64 ", ", setting.seed);
    anp_own_thread = (anp_thread_state){.id = UINT32_MAX};
    begin_virtual_time(setting.seed);
    if (setting.comparable) {
        time_to_wake = 0;
        tick_length = 1; /* since an exchange also clears the cache */
    }
    add_members(&setting);
    run_for(setting.settle);
    figures result = measure(&setting);
    come_to_rest(&setting);
    close_members();
    result.decisions = world.decisions;
    result.order = world.order;
    failure_context[0] = '\0';
    world.setting = NULL;
    return result;
}
