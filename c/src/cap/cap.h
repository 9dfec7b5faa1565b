/* The cap layer: the rules by which pools in many processes share one limit. It does no I/O, reads
 * no clock and takes no lock.
 *
 * Each pool is a *member*, and publishes one *row* of absolute counts, so a lost message repairs
 * itself. An *exchange* writes the member's row to the store, and then reads everyone else's. From
 * the rows, every member works out the same *plan*: who gets each free permit, and who gives way.
 *
 * The limit does not rest on the plan, or on any lock. To take permits, a member publishes a
 * *claim*, and keeps it only if the rows that it then reads leave room. Of two members that claim
 * at once, at least one sees the other's claim, because each writes before it reads.
 *
 * A member with many keys lists only the first of them in its row, and the rest in *pages*. A page
 * is stored as a row is, under an id of its own, but only when it has changed. A plan counts most
 * pages as one number each. So an exchange costs about the same however many keys there are.
 *
 * A caller who would take any of several keys is a *choice* in its member's row, and the plan picks
 * the key. Rests belong to no member, since they must outlast it, so the store keeps them apart. */
#ifndef ANP_CAP_H
#define ANP_CAP_H

#include "base.h"
#include "store_calls.h"

#define ANP_ROW_VERSION 1
#define ANP_ROW_TIME_STEP 1000 /* a row keeps microseconds */
#define ANP_MOST_WAKES 32
#define ANP_KEYS_IN_ROW 128
#define ANP_LONGEST_STORED_REST (86400 * ANP_SECOND)
/* How often a member that holds permits makes an exchange while nobody waits. */
#define ANP_HEARTBEAT (500 * ANP_MILLISECOND)
/* How often it does while somebody waits. That is how soon a member's death is noticed. */
#define ANP_POLL (50 * ANP_MILLISECOND)

/* What the plan says to one member about one key. */
typedef struct anp_orders {
    int64_t grant;     /* permits that it may take */
    int64_t give_idle; /* resources to retire now, if they are not in demand */
    int64_t give_busy; /* resources to retire at a release, if their tenure is over */
    int64_t shed;      /* resources to retire in any case, because the limit is passed */
    bool for_others;   /* they give way to another member, not only to another key of this one */
    bool key_is_full;  /* its own limit leaves it no more permits */
    bool unserved;     /* it wants a permit that neither is free nor soon will be */
} anp_orders;

/* One key's counts in a row. A pool without keys has one, whose hash is 0. */
typedef struct anp_usage {
    uint64_t hash;
    int64_t limit; /* the key's per_key, as this member has it; 0 for none */
    int64_t floor;
    int64_t held, claimed;
    int64_t leaving;     /* held, but soon to be released */
    int64_t wanted;      /* by callers that wait */
    int64_t overdue;     /* 1 if one of those has waited for longer than its tenure */
    int64_t idle;        /* resources that are not in demand */
    int64_t long_idle;   /* those of them that give way to any member, however many it holds */
    int64_t past_tenure; /* resources that are in demand, and whose tenure is over */
    int64_t soon_free;   /* those of them whose leases have lately been shorter than a create */
    /* These three are on the store's clock. */
    int64_t wanted_since; /* when it began to want a permit, or last got one */
    int64_t idle_since;   /* when it began to have idle resources to offer */
    int64_t named_since;  /* that of the oldest choice that names it; 0 if none does */

    /* The rest is not published. */
    int64_t kept_since; /* that of the oldest choice in turn that would use what it holds, or 0 */
    uint64_t serial;    /* by which the pool finds the key again */
    int64_t optional;   /* permits that it would take if nobody waited for them */
    anp_orders orders;
} anp_usage;

/* A caller who wants permits for so many different keys, and would take any of those that it names.
 * Its member's row or pages list each of them. */
typedef struct anp_row_choice {
    anp_usage need; /* has only 'wanted', 'overdue' and 'wanted_since' */
    /* It goes by its time alone, however much its member holds, and every holder of its keys gives
     * way to it. */
    bool in_turn;
    bool spreads;           /* it takes the key that is held least, and not the first */
    uint32_t first, length; /* its part of the row's 'named' */
} anp_row_choice;

typedef enum anp_row_status { ANP_ROW_OK, ANP_ROW_DAMAGED, ANP_ROW_UNKNOWN } anp_row_status;

typedef struct anp_row {
    uint64_t id;
    int64_t version;
    anp_holder_info holder; /* its 'held' and 'waiting' are the sums of the usages */
    int64_t per_key;        /* for every key; 0 for none */
    int64_t room;           /* how many more resources the pool's own limits allow */
    /* Until this time of the store's the member is *active*: it polls, and publishes an idle
     * resource as soon as it has one. If the time passes it may be stopped, so what it wants, and
     * what it is about to release, no longer count. */
    int64_t active_until;
    anp_usage *usages;
    uint32_t count, capacity;
    anp_row_choice *choices; /* oldest first */
    uint32_t choice_count, choice_capacity;
    uint64_t *named; /* the hashes of their keys */
    uint32_t named_count, named_capacity;
    uint64_t *page_checksums; /* by which a reader knows which of the member's pages have changed */
    uint32_t page_count;
    anp_row_status status;

    /* The rest is not published. */
    uint64_t checksum;
    /* Digests of what it holds for each key: now, and as of the exchange before. */
    uint64_t holdings, earlier_holdings;
    anp_usage total; /* stands for all its keys, unless it is in the plan */
    bool seen;       /* in the listing that is being read */
    bool to_restore; /* the store has lost it */
    bool is_quiet;   /* a page that shows only what is held */
    bool in_plan;    /* the plan looks at each of its keys */
    bool is_wanted;  /* a page with a key that some member waits for, or that is to give way */

    /* For one of the member's own. */
    bool is_fresh;   /* the pool has filled it in for this exchange */
    bool to_write;   /* the store does not have this text of the page yet */
    anp_buffer text; /* of the page */

    /* For a member's row, with its pages. */
    anp_orders orders;
    bool has_offer;
    bool asked;    /* the plan has it give way to this member, or for the limit */
    bool to_probe; /* it may have an idle resource that its row does not show */
    bool told_to_take, told_to_give, probed; /* what this member has already woken it for */
    bool to_tell_of_rests;
    bool was_listed; /* before the last exchange that changed a rest */
} anp_row;

/* Rows and pages. A zeroed table is empty. */
typedef struct anp_table {
    anp_row *rows; /* by id */
    uint32_t count, capacity;
} anp_table;

/* The rest of one key, or a change to that. */
typedef struct anp_cap_rest {
    uint64_t hash;
    int64_t until;
    bool replaces; /* the key's rest so far ends, even if it was to last longer */
} anp_cap_rest;

/* A zeroed list is empty. */
typedef struct anp_cap_rests {
    anp_cap_rest *entries;
    uint32_t count, capacity;
} anp_cap_rests;

/* What passes between a member and its store. */
typedef struct anp_exchange {
    uint64_t id;                    /* 0 for a reader that is not a member */
    anp_buffer row;                 /* to write; empty if the member has left */
    anp_table pages;                /* its own; those that are 'to_write' go before the row */
    bool holds;                     /* whether the member holds any permit */
    uint64_t wakes[ANP_MOST_WAKES]; /* members to wake */
    uint32_t wake_count;
    /* To write before the row. Their times are the pool's, and so is 'began_at'. */
    anp_cap_rests rest_changes;
    int64_t began_at;

    /* The store sets the rest. */
    anp_table table;     /* the other members' */
    anp_cap_rests rests; /* in any order, and on the store's clock */
    int64_t time;        /* the store's */
    int64_t pause;       /* how long no permit may be taken, since rows may be missing */
    bool lost_data;      /* the store had lost this member's row */
    bool needs_another;  /* the store has more to write */
} anp_exchange;

typedef struct anp_plan {
    int64_t limit;
    int64_t active;   /* members */
    bool sought;      /* somebody wants a permit that only giving way can free */
    bool is_full;     /* no permit is left */
    bool has_limits;  /* some member has a limit, or a per_key */
    bool nearly_full; /* at most a tenth of some limit is free */
    /* Two limits that members disagree on, or zeros. */
    int64_t highest_limit, lowest_per_key, highest_per_key;
    /* A count that is over its limit, or zeros. */
    int64_t breach, breached_limit;
    bool breach_is_of_key;
    bool suspects_breach;      /* the rows add up to too many, but some have only just changed */
    const anp_row *unreadable; /* if there is one, the plan orders nothing */
} anp_plan;

enum { ANP_WARN_LOST_DATA, ANP_WARN_DISAGREEMENT, ANP_WARN_BREACH, ANP_WARNINGS };

typedef struct anp_member {
    int64_t ttl;
    bool reads_every_row; /* at each exchange, as in a directory */
    /* Before each exchange, the pool fills in the usages and the room of the row, and the usages of
     * any pages that it makes fresh. Their times are then the pool's. After the exchange, the
     * orders in those usages are the pool's to carry out. */
    anp_row own;
    uint32_t keys; /* in the row and the pages together */
    bool closing;  /* once it holds nothing, it leaves */
    bool woken;    /* another member asked for this exchange */
    anp_exchange exchange;
    anp_plan plan;

    /* The outcome of the last exchange. */
    anp_store_status status;
    anypool_error reason;                 /* unless the status is OK */
    anypool_error warnings[ANP_WARNINGS]; /* each is empty unless it is new */
    bool has_plan;                        /* the orders are worth reading */
    bool settled;                         /* it has nothing more to publish or to tell anyone */
    anp_cap_rests rest_news;              /* changes that others have made, in the pool's time */
    int64_t next_at;                      /* when the next is due, whatever the pool does */

    int64_t answered_at;   /* the last exchange that succeeded; 0 before the first */
    int64_t clock_offset;  /* the store's time less the pool's */
    int64_t whole_plan_at; /* when a plan is next to look at every key of every page */
    int64_t rewrite_at;    /* when the next page is written although it has not changed */
    uint32_t rewrites;
    anp_cap_rests known_rests; /* as the store last listed them */
    uint64_t choices_digest;
    bool was_asked;  /* to give way, by the last plan */
    bool only_wakes; /* the exchange under way is made only to send wake-ups */
    bool warned[ANP_WARNINGS];
    int failures; /* since the last exchange that succeeded */
} anp_member;

/* NOLINTBEGIN(bugprone-macro-parentheses): these are a type and a name */
#define ANP_EACH(type, each, array, count)                                                         \
    for (type *each = (array); (count) && each < (array) + (count); each++)
/* NOLINTEND(bugprone-macro-parentheses) */

static inline bool anp_gives_way(const anp_orders *orders)
{
    return orders->give_idle + orders->give_busy + orders->shed > 0;
}

/* A member's id ends in 0001, and its pages have the even ids that follow. Any odd id is a row. */
static inline uint64_t anp_member_id(uint64_t bits)
{
    return (bits & ~UINT64_C(0xffff)) | 1U;
}

static inline uint64_t anp_page_id(uint64_t member, uint32_t index)
{
    return member + 1 + (2 * (uint64_t)index);
}

static inline bool anp_is_page(uint64_t id)
{
    return id && id % 2 == 0;
}

static inline bool anp_is_page_of(uint64_t id, uint64_t member)
{
    return anp_is_page(id) && anp_member_id(id) == member;
}

/* row.c */
anp_usage *anp_row_add_usage(anp_row *row); /* zeroed; NULL if out of memory */
/* Each is false if out of memory. A choice names the keys that have been added since the one
 * before, or if there are none, the same keys as that one. */
bool anp_row_name_key(anp_row *row, uint64_t hash);
bool anp_row_add_choice(anp_row *row, anp_row_choice choice);
void anp_row_add_up(anp_row *row);  /* sets the holder's sums */
int64_t anp_row_time(int64_t time); /* rounded down to what a written row keeps */
bool anp_row_add_page(anp_row *row, uint64_t checksum); /* false if out of memory */
bool anp_row_is_quiet(const anp_row *row);
uint64_t anp_row_write(const anp_row *row, anp_buffer *text); /* returns its checksum */
void anp_row_free(anp_row *row);
/* 'text' may be anything, and is followed by a NUL. False if out of memory. */
bool anp_row_read(anp_row *row, const char *text, size_t size);
void anp_explain_unreadable(const anp_row *row, anypool_error *reason);

/* table.c */
anp_row *anp_table_find(const anp_table *table, uint64_t id);  /* or NULL */
anp_row *anp_table_find_or_add(anp_table *table, uint64_t id); /* NULL if out of memory */
anp_row *anp_table_put(anp_table *table, uint64_t id, const char *text, size_t size); /* or NULL */
void anp_table_remove(anp_table *table, uint64_t id);
/* Around a whole listing: the rows that were not put in between are removed. */
void anp_table_begin_listing(anp_table *table);
void anp_table_end_listing(anp_table *table);
/* The member whose row is at '*index', with its pages, and moves that past them. False at the end.
 */
bool anp_table_next_holder(const anp_table *table, uint32_t *index, anp_holder_info *holder);
const anp_row *anp_table_find_unreadable(const anp_table *table);
void anp_table_free(anp_table *table);

/* rests.c. Those that return a bool return false if out of memory. */
bool anp_rests_append(anp_cap_rests *rests, anp_cap_rest rest);
void anp_rests_sort(anp_cap_rests *rests); /* by hash, and then by time */
/* These three are for a list in order of its hashes, with one entry for each. */
const anp_cap_rest *anp_rests_find(const anp_cap_rests *rests, uint64_t hash); /* or NULL */
bool anp_rests_change(anp_cap_rests *rests, anp_cap_rest change);
void anp_rests_drop_ended(anp_cap_rests *rests, int64_t now);
int64_t anp_rest_span(const anp_exchange *exchange, const anp_cap_rest *change); /* to store */
bool anp_find_rest_news(anp_member *member, int64_t now); /* after an exchange has succeeded */

/* plan.c. Writes the orders into every usage that is in the plan, which with 'whole' is all of
 * them. 'now' is the store's time. False if out of memory. */
bool anp_make_plan(anp_row *own, anp_exchange *exchange, int64_t now, bool whole, anp_plan *plan);

/* wakes.c */
/* A donor is woken by the member that it gives to. But a donor may have lent its idle resource
 * since it was asked. With 'passes_on', it therefore wakes the next donor itself. */
void anp_wake_donors(anp_exchange *exchange, bool passes_on);
void anp_wake_for_rests(anp_exchange *exchange); /* the members that are 'to_tell_of_rests' */
void anp_wake_takers(anp_exchange *exchange);    /* the members that the plan grants a permit */

/* pages.c: the member's own. */
/* Its row, then its pages. NULL after the last. */
anp_row *anp_own_row(anp_member *member, uint32_t number);
/* The same, but adds the page if it is the next, and empties it. NULL if out of memory. */
anp_row *anp_refill_own_row(anp_member *member, uint32_t number);
/* For a loop over the usages that the pool has filled in, from a zeroed position. */
typedef struct anp_position {
    uint32_t row, usage;
} anp_position;
anp_usage *anp_next_fresh_usage(anp_member *member, anp_position *position);
void anp_member_add_up(anp_member *member);            /* the row's sums then include the pages */
bool anp_write_pages(anp_member *member, int64_t now); /* false if out of memory */
void anp_member_withdraw(anp_member *member);

/* member.c. One exchange is a prepare, the store's part, and a conclude. */
bool anp_member_prepare(anp_member *member, int64_t now); /* false if out of memory */
void anp_member_conclude(anp_member *member, int64_t now, anp_store_status status,
                         const anypool_error *reason);
bool anp_member_has_left(const anp_member *member);
void anp_member_view(const anp_member *member, anp_cap_view *view);
void anp_member_free(anp_member *member);

#endif
