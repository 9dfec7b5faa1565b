/* Paces creates while they fail: a pause, then one create as a probe, then a longer pause. Refills
 * take the same pauses while their resources fail their first check. */
#include <stdlib.h>

#include "model.h"

#define FIRST_PAUSE (50 * ANP_MILLISECOND)
#define PAUSE_SKIPPED INT64_MIN
/* Fewer could be no more than a server that was restarted twice. */
#define FIRST_CHECKS_BEFORE_PAUSE 3

int64_t anp_next_pause(anp_core *core, int64_t *delay)
{
    *delay = anp_min(*delay ? anp_after(*delay, *delay) : FIRST_PAUSE, core->config.max_backoff);
    /* Up to a quarter less, so that the pools of many processes drift apart. */
    int64_t pause = *delay - (int64_t)(anp_random(core) % (uint64_t)(*delay / 4));
    return anp_after(core->now, anp_max(pause, anp_min(*delay, FIRST_PAUSE)));
}

void anp_backoff_reset(anp_core *core, anp_key *key)
{
    if (key->backoff.delay) {
        anp_list_remove(&core->failing, &key->failing_link);
    }
    key->backoff.delay = 0;
    key->backoff.permanent = false;
    key->backoff.retry_at = 0;
    key->backoff.probe_until = 0;
    anp_key_touch(core, key);
}

void anp_backoff_fail(anp_core *core, anp_key *key, const anypool_error *error)
{
    anp_backoff *backoff = &key->backoff;
    bool paused = core->now < backoff->retry_at;
    bool is_first = !backoff->error;
    backoff->error = is_first ? malloc(sizeof *backoff->error) : backoff->error;
    if (backoff->error && (is_first || !paused || !backoff->permanent)) {
        *backoff->error = *error;
    }
    /* Creates that fail together lengthen the pause only once. */
    if (paused) {
        return;
    }
    backoff->permanent = false;
    if (!backoff->delay) {
        anp_list_append(&core->failing, &key->failing_link);
    }
    backoff->retry_at = anp_next_pause(core, &backoff->delay);
    backoff->probe_until = 0;
    core->retries_until = anp_max(core->retries_until, anp_backoff_expires(key));
}

void anp_backoff_make_permanent(anp_core *core, anp_key *key)
{
    anp_backoff *backoff = &key->backoff;
    if (backoff->delay && !backoff->permanent) {
        backoff->permanent = true;
        backoff->delay = core->config.max_backoff;
        backoff->retry_at = anp_after(core->now, backoff->delay);
    }
}

int64_t anp_backoff_ends(const anp_key *key)
{
    return anp_max(key->backoff.retry_at, key->backoff.probe_until);
}

/* A key that nobody uses is kept for one more pause, so that callers who fail fast and come back
 * still meet pauses that grow. */
int64_t anp_backoff_expires(const anp_key *key)
{
    return anp_after(anp_backoff_ends(key), key->backoff.delay);
}

bool anp_backoff_note_create(anp_core *core, anp_key *key)
{
    anp_backoff *backoff = &key->backoff;
    if (!backoff->delay) {
        return true;
    }
    bool asked_for = backoff->retry_at == PAUSE_SKIPPED;
    backoff->retry_at = core->now;
    backoff->probe_until = core->now + ANP_SLOW_AFTER;
    return asked_for;
}

void anp_backoff_skip_pause(anp_key *key)
{
    key->refills.retry_at = 0;
    if (key->backoff.delay && !key->backoff.permanent) {
        key->backoff.retry_at = PAUSE_SKIPPED;
    }
}

void anp_refills_reset(anp_core *core, anp_key *key)
{
    if (key->refills.delay) {
        anp_list_remove(&core->failing_refills, &key->refills.link);
    }
    key->refills = (anp_refill_backoff){0};
}

bool anp_refills_fail(anp_core *core, const anp_slot *slot)
{
    anp_refill_backoff *refills = &slot->key->refills;
    /* Resources that existed together count once, since one outage may have ended them all. */
    if (slot->rank <= refills->after_rank) {
        return false;
    }
    refills->after_rank = core->last_rank;
    if (++refills->failures >= FIRST_CHECKS_BEFORE_PAUSE) {
        refills->retry_at = anp_next_pause(core, &refills->delay);
    }
    bool begins = refills->failures == FIRST_CHECKS_BEFORE_PAUSE;
    if (begins) {
        anp_list_append(&core->failing_refills, &refills->link);
    }
    return begins;
}
