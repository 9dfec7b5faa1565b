/* The resources themselves. The backend keeps its own counts, and trusts none of the core's. */
#include <stdlib.h>

#include "world.h"

static int key_of(const anp_job *job)
{
    return job->key.size > 0 ? *(const char *)job->key.bytes : 0;
}

static void check_own_limits(const member *owner)
{
    const anypool_options *options = &owner->group->options;
    /* As many again as max_size may be written off. */
    bool may_write_off = world.setting->trouble || options->callback_timeout_ms > 0;
    CHECK(owner->resources <=
          (owner->highest_max_size * (may_write_off ? 2 : 1)) + options->max_surge);
    CHECK(owner->weight <= owner->highest_max_weight);
}

/* A resource counts from the start of its create to the end of its destroy. */
static void count(member *owner, int key, int change)
{
    const scenario *setting = world.setting;
    if (owner->group->has_no_destroy) {
        return;
    }
    owner->resources += change;
    owner->weight += change * name_of(&(char){(char)key}).weight;
    check_own_limits(owner);
    world.resources += change;
    world.resources_of[key] += change;
    world.most_resources = anp_max(world.most_resources, world.resources);
    if (setting->limit && !setting->fail_open) {
        CHECK(world.resources <= setting->limit);
        CHECK(!setting->per_key || world.resources_of[key] <= setting->per_key);
    }
}

void borrow_resource(task *self)
{
    sim_resource *lent = self->lease.resource;
    const anypool_options *options = &self->member->group->options;
    CHECK(!lent->destroyed && (!lent->in_callback || lent->is_item) && lent->key == self->key);
    CHECK(++lent->borrowers <= options->max_shares);
    CHECK(++lent->uses <= options->max_uses || lent->is_item);
    check_not_resting(self, lent->key);
    record(self, "borrows %d", lent->number);
}

void return_resource(const task *self)
{
    ((sim_resource *)self->lease.resource)->borrowers--;
}

static sim_resource *begin_create(member *owner, int key)
{
    sim_resource *fresh = calloc(1, sizeof *fresh);
    CHECK(fresh);
    anp_list_append(&world.all_resources, &fresh->link);
    fresh->number = (int)world.all_resources.count;
    fresh->key = key;
    count(owner, key, 1);
    tally_of(owner)->creates += world.measuring;
    return fresh;
}

static int64_t duration_of(anp_job_kind kind)
{
    if (meets_trouble()) {
        return random_about(SECONDS(happens(25) ? 40 : 3));
    }
    if (kind == ANP_JOB_CREATE || kind == ANP_JOB_DESTROY) {
        return random_about(kind == ANP_JOB_CREATE ? world.setting->create
                                                   : world.setting->destroy);
    }
    return random_about(world.setting->create / 20);
}

int64_t begin_job(task *self)
{
    anp_job *job = &self->job;
    if (job->kind == ANP_JOB_EVENT) {
        record(self, "hears %s", job->event.report.error.message);
        return duration_of(job->kind) / 10;
    }
    if (job->kind == ANP_JOB_CREATE) {
        job->resource = begin_create(self->member, key_of(job));
    }
    sim_resource *subject = job->resource;
    CHECK(subject->is_item ||
          (!subject->destroyed && !subject->in_callback && subject->borrowers == 0));
    CHECK(!subject->is_item || job->kind != ANP_JOB_DESTROY);
    subject->in_callback = true;
    static const char *const verbs[] = {[ANP_JOB_CREATE] = "creates",
                                        [ANP_JOB_VALIDATE] = "checks",
                                        [ANP_JOB_DESTROY] = "destroys",
                                        [ANP_JOB_RESET] = "resets"};
    record(self, "%s %d of key %d", verbs[job->kind], subject->number, subject->key);
    stream *chance = &world.chance_of_jobs[subject->key][job->kind];
    chance->number = ~(((uint64_t)subject->key * ANP_JOB_KINDS) + job->kind);
    draw_from(self->is_waiting ? &self->chance : chance); /* a job may be inline */
    return duration_of(job->kind);
}

static bool fails(const member *owner, anp_job_kind kind, const sim_resource *subject)
{
    if (kind == ANP_JOB_CREATE) {
        return virtual_now < owner->down_until[subject->key] ||
               happens(world.resting && world.setting->trouble ? 0
                                                               : world.setting->failure_percent);
    }
    return meets_trouble() || (kind == ANP_JOB_VALIDATE && subject->number <= owner->dead_up_to);
}

anp_outcome end_job(task *self, bool interrupted)
{
    static const anypool_error failure = {.message = "the backend is down"};
    anp_job_kind kind = self->job.kind;
    sim_resource *subject = self->job.resource;
    self->job.kind = ANP_JOB_NONE;
    if (kind == ANP_JOB_EVENT) {
        return (anp_outcome){0};
    }
    subject->in_callback = false;
    bool failed = interrupted || fails(self->member, kind, subject);
    if (kind == ANP_JOB_DESTROY || (kind == ANP_JOB_CREATE && failed)) {
        subject->destroyed = true;
        count(self->member, subject->key, -1);
    }
    return (anp_outcome){.made = subject,
                         .failure = failed ? &failure : NULL,
                         .permanent = failed && kind == ANP_JOB_CREATE && meets_trouble(),
                         .interrupted = interrupted};
}
