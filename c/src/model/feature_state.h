/* The options and the state of each feature, as parts of the core's structs. Only a feature's own
 * files and hooks.c change its part, and the core reaches it only through hooks.h. All of it starts
 * zeroed. */
#ifndef ANP_FEATURE_STATE_H
#define ANP_FEATURE_STATE_H

#include "../features/items/items.h"
#include "../features/permits/permits.h"
#include "../features/shares.h"
#include "../features/spares.h"
#include "../features/successors/successors.h"
#include "../limits/tenure.h"
#include "../limits/weights.h"

typedef struct anp_feature_options {
    int64_t max_shares, max_surge;
    int64_t spares, tenure; /* either may be ANYPOOL_AUTO */
    int64_t max_weight;     /* 0 in a pool without weights */
    anypool_global_cap *global_cap;
    bool spreads_items;
    uint32_t item_floor;
} anp_feature_options;

typedef struct anp_core_features {
    anp_permits *permits; /* fixed; NULL without a global cap */
    anp_items *items;     /* fixed; NULL unless it is a pool of items */
    anp_successors successors;
    anp_shares shares;
    anp_spares spares;
    anp_weights weights;
    anp_tenure tenure;
} anp_core_features;

typedef struct anp_key_features {
    anp_key_permits *permits; /* fixed; NULL without a global cap */
    anp_item *item;           /* fixed; NULL unless it is a pool of items */
    anp_key_successors successors;
    anp_key_shares shares;
    anp_key_spares spares;
    anp_key_weights weights;
    anp_key_tenure tenure;
} anp_key_features;

/* The part of a slot that only a pool with max_surge, a tenure or a global cap has. */
typedef struct anp_slot_extra {
    anp_forecast forecast;
    anp_slot_tenure tenure;
} anp_slot_extra;

#endif
