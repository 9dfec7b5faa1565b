/* What the parts of a plan share. */
#ifndef ANP_PLANNER_H
#define ANP_PLANNER_H

#include "ledger.h"

typedef struct anp_lineup {
    anp_account **accounts;
    size_t count;
} anp_lineup;

typedef struct anp_planner {
    anp_ledger ledger;
    anp_plan *plan;
    int64_t now;
    anp_lineup idle, busy; /* the donors, in the order in which they are asked */
    int64_t effort;
} anp_planner;

static inline void anp_add_holding(anp_account *account, int64_t change)
{
    account->holding += change;
    account->member->holding += change;
}

/* donors.c */
bool anp_serve_key(anp_planner *self, anp_account *taker); /* false if no permit is to be had */
bool anp_has_idle_donor(const anp_account *taker);         /* among the holders of its key */
/* Has every other holder of the taker's key give one up, whichever is free first. */
void anp_ask_all_holders(anp_planner *self, const anp_account *taker);
int64_t anp_donors_to_ask(const anp_planner *self, const anp_account *taker);
void anp_probe_holders(const anp_planner *self, const anp_account *taker, anp_scope *scope);

/* choices.c */
bool anp_serve_choice(anp_planner *self, anp_account *taker); /* as anp_serve_key */

#endif
