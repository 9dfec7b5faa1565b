/* Lists in the member's row the waiters that would take any of several keys. The plan picks the
 * key, and its permit then comes as any other does. */
#include "core.h"

/* In a busy pool the choices change with every lease. So while they get nothing, they call for
 * exchanges no more often than the member polls, or than this if there is nothing to create. */
#define BETWEEN_HANDOVERS (2 * ANP_MILLISECOND)

bool anp_choices_were_refused(const anp_core *core)
{
    return core->now < core->features.permits->choices.refused_at + (2 * ANP_POLL);
}

void anp_permits_note_choices(anp_core *core, uint64_t changes, bool are_open)
{
    anp_permits *all = core->features.permits;
    anp_permit_choices *own = &all->choices;
    bool is_news = changes != own->changes && (are_open || own->are_listed) && !all->needs_none;
    own->changes = changes;
    own->are_open = are_open;
    if (is_news) {
        int64_t pause = anp_has(core, ANP_HAS_NO_CREATE) ? BETWEEN_HANDOVERS : ANP_POLL;
        bool pauses = anp_choices_were_refused(core) && anp_alive(&core->counts) > 0;
        anp_permits_publish_by(core, anp_max(all->began_at + (pauses ? pause : 0), core->now));
    }
}

typedef struct listing {
    anp_row *row;
    int64_t last_turn;
    bool had_memory;
} listing;

/* Choices come oldest first, so the first to mark a key stands for the rest. */
static void mark(anp_core *core, anp_key *key, int64_t *since, int64_t turn)
{
    *since = *since ? *since : turn;
    anp_permits_add_to_row(core, key);
    anp_permits_note_news(core, key);
}

static int64_t stalls_at(const anp_core *core, const anp_open_choice *choice)
{
    int64_t latest = 0;
    ANP_EACH (anp_key *const, key, choice->held, choice->held_count) {
        latest = anp_max(latest, anp_queue_stalls_at(core, *key, choice->waiter));
    }
    return latest;
}

static void list_choice(anp_core *core, const anp_open_choice *choice, void *context)
{
    listing *self = context;
    /* No two may have the same time in the row, and 0 stands for none. */
    int64_t turn = anp_max(anp_turn_of(choice->waiter), self->last_turn + ANP_ROW_TIME_STEP);
    self->last_turn = turn += turn == 0;
    /* An earlier choice that claimed a gathered key would stop it from giving way, and yet could
     * not have it. Two members could then each wait for the other. */
    ANP_EACH (anp_key *const, key, choice->held, choice->gathered_count) {
        (*key)->features.permits->request.kept_since = turn;
    }
    ANP_EACH (anp_key *const, key, choice->held, choice->in_turn ? choice->held_count : 0) {
        mark(core, *key, &(*key)->features.permits->request.kept_since, turn);
        core->features.permits->choices.are_listed |= core->features.permits->watched;
    }
    int64_t named = 0;
    ANP_EACH (anp_key *const, key, choice->lacking, choice->count > 0 ? choice->lacking_count : 0) {
        anp_key_permits *own = (*key)->features.permits;
        if (choice->in_turn || core->now >= own->defers_until) {
            mark(core, *key, &own->request.named_since, turn);
            self->had_memory = self->had_memory && anp_row_name_key(self->row, own->hash);
            named++;
        }
    }
    anp_row_choice listed = {.need = {.wanted = anp_min(choice->count, named),
                                      .overdue = core->now > stalls_at(core, choice),
                                      .wanted_since = turn},
                             .in_turn = choice->in_turn,
                             .spreads = choice->spreads};
    if (named > 0) {
        self->had_memory = self->had_memory && anp_row_add_choice(self->row, listed);
        core->features.permits->choices.are_listed = true;
    }
}

bool anp_list_choices(anp_core *core, anp_row *own)
{
    anp_permits *all = core->features.permits;
    listing self = {own, ANP_FIRST_TURN, true};
    own->choice_count = own->named_count = 0;
    all->choices.are_listed = false;
    all->choices.were_open = all->choices.are_open;
    if (!all->needs_none) {
        anp_visit_open_choices(core, all->choices.round, list_choice, &self);
    }
    all->choices.first_turn = own->choice_count ? own->choices->need.wanted_since : ANYPOOL_NEVER;
    return self.had_memory;
}

void anp_note_answer_to_choices(anp_core *core, const anp_member *member)
{
    anp_permit_choices *own = &core->features.permits->choices;
    if (own->were_open && member->has_plan && member->own.orders.grant == 0) {
        own->refused_at = core->now;
        own->round++;
    }
}

int64_t anp_permit_expected_by(const anp_core *core, int64_t since)
{
    const anp_permits *all = core->features.permits;
    if (!all->has_plan) {
        return all->status == ANP_STORE_OK && !all->has_plan_since ? ANYPOOL_NEVER : since;
    }
    return anp_max(since, all->has_plan_since) + anp_handover_time(core);
}
