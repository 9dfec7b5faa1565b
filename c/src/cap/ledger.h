/* The rows, added up for a plan. The plan changes these numbers as it gives its orders. */
#ifndef ANP_LEDGER_H
#define ANP_LEDGER_H

#include "cap.h"

/* One limit: the cap's own, or one key's. */
typedef struct anp_scope {
    int64_t limit;
    int64_t free;        /* may be negative */
    int64_t coming;      /* soon to be released */
    int64_t held;        /* without the claims */
    int64_t surely_held; /* by the members whose holdings have not just changed */
    int64_t wanted;
    bool contested;               /* more are wanted than are free */
    bool probed;                  /* its holders have been marked for a wake-up */
    struct anp_account *accounts; /* those that count against it */
    size_t count;
} anp_scope;

/* One member, with all its keys together. */
typedef struct anp_party {
    anp_row *row;
    int64_t holding; /* with its claims, and without what is leaving */
    int64_t room;
    int64_t room_on_hold; /* taken from that for permits that must wait for a lease to end */
    bool active;
    struct anp_account *last_taker; /* of those that follow each other into the line */
} anp_party;

/* One member's use of one key. In the line for permits, an account also stands for each choice. */
typedef struct anp_account {
    anp_usage *usage;
    anp_row *row; /* or page */
    anp_party *member;
    anp_scope *key;
    int64_t holding, wanted, idle, long_idle, past_tenure, soon_free;
    const anp_row_choice *choice;     /* if it stands for one */
    anp_usage *need;                  /* its usage, or the need of the choice that it is serving */
    const struct anp_account *served; /* the last choice that it got a permit for */
    int64_t claims_for_choices;
    bool is_blocking;             /* a choice of the planning member waits for its key */
    anp_entry entry;              /* among those that want a permit */
    int64_t arrival;              /* its position among those, by how long each has wanted one */
    struct anp_account *follower; /* enters that line when this one leaves it */
} anp_account;

typedef struct anp_ledger {
    anp_row **rows; /* each member's, followed by its pages */
    size_t row_count;
    anp_party *members; /* the one that makes the plan comes first */
    anp_scope total;    /* its accounts are in order of their keys */
    anp_scope *keys;
    size_t key_count;
    anp_account *choices; /* of the active members; they follow the total's accounts */
    size_t choice_count;
    anp_scope any_key; /* theirs, which has no counts */
} anp_ledger;

/* Clears every order, and fills in what the plan says of the limits. False if out of memory. */
bool anp_ledger_open(anp_ledger *ledger, anp_row *own, anp_exchange *exchange, int64_t now,
                     bool whole, anp_plan *plan);
/* The member's account for a key that is in the plan, or NULL. */
anp_account *anp_ledger_find(const anp_ledger *ledger, const anp_party *member, uint64_t hash);
void anp_ledger_sum_orders(const anp_ledger *ledger); /* into each member's row */
void anp_ledger_free(anp_ledger *ledger);

/* Orders accounts by these two numbers, and then in a way that is the same for every member. */
int anp_compare_accounts(const anp_account *a, int64_t of_a, const anp_account *b, int64_t of_b);

#endif
