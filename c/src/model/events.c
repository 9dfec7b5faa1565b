/* The bounded queue of events on their way to the handler. */
#include <stdlib.h>

#include "model.h"

typedef struct queued_event {
    anp_link link;
    anp_key *key;
    anp_event event;
} queued_event;

static void begin_message(const anp_core *core, anp_event *event, anypool_event_kind kind)
{
    event->kind = kind;
    event->reason = ANYPOOL_REASON_NONE;
    event->has_cause = false;
    event->after_overflow = false;
    event->report.holder = 0;
    anp_say(&event->report.error, "%s", core->label);
}

/* Once an event is dropped, all later events are dropped until the queue has emptied. That leaves
 * a single gap, and a single warning is delivered in its place. */
static anp_event *append(anp_core *core, anypool_event_kind kind, anp_key *key,
                         const anypool_error *cause)
{
    anp_event_queue *events = &core->events;
    if (!anp_has(core, ANP_HAS_EVENT_HANDLER) || core->finished) {
        return NULL;
    }
    bool has_room = !events->dropped && events->queue.count < ANP_MAX_QUEUED_EVENTS;
    queued_event *queued = has_room ? malloc(sizeof *queued) : NULL;
    if (!queued) {
        events->emitted += events->dropped++ == 0;
        return NULL;
    }
    events->emitted++;
    anp_list_append(&events->queue, &queued->link);
    queued->key = core->sole_key || key == core->any_key ? NULL : key;
    if (queued->key) {
        key->events++;
    }
    begin_message(core, &queued->event, kind);
    if (cause) {
        queued->event.has_cause = true;
        queued->event.cause = *cause;
    }
    return &queued->event;
}

anp_event *anp_emit(anp_core *core, anypool_event_kind kind, anp_key *key,
                    const anypool_error *cause, const char *format, ...)
{
    anp_event *event = append(core, kind, key, cause);
    if (!event) {
        return NULL;
    }
    va_list arguments;
    va_start(arguments, format);
    anp_add_list(&event->report.error, format, arguments);
    va_end(arguments);
    if (cause) {
        anp_add(&event->report.error, ": ");
        anp_add_failure(&event->report.error, cause);
    }
    return event;
}

void anp_emit_report(anp_core *core, anypool_event_kind kind, anp_key *key,
                     const anypool_error *cause, const anp_report *report)
{
    anp_event *event = append(core, kind, key, cause);
    if (event) {
        event->report = *report;
    }
}

bool anp_event_is_ready(const anp_core *core)
{
    return !core->events.delivering && core->events.delivered < core->events.emitted;
}

anp_key *anp_event_begin(anp_core *core, anp_ticket *worker, anp_event *event)
{
    anp_event_queue *events = &core->events;
    events->delivering = worker;
    queued_event *queued = ANP_CONTAINER(events->queue.first, queued_event, link);
    if (queued) {
        anp_list_remove(&events->queue, &queued->link);
        *event = queued->event;
        events->key = queued->key;
        free(queued);
        return events->key;
    }
    begin_message(core, event, ANYPOOL_EVENT_WARNING);
    anp_add(&event->report.error, "%llu events were dropped: the handler is not keeping up",
            (unsigned long long)events->dropped);
    event->after_overflow = true;
    events->dropped = 0;
    return NULL;
}

void anp_event_end(anp_core *core)
{
    anp_event_queue *events = &core->events;
    anp_key_end_event(core, events->key);
    events->key = NULL;
    events->delivering = NULL;
    events->delivered++;
}

void anp_events_free(anp_core *core)
{
    anp_link *next;
    for (anp_link *link = core->events.queue.first; link; link = next) {
        next = link->next;
        queued_event *queued = ANP_CONTAINER(link, queued_event, link);
        anp_key_end_event(core, queued->key);
        free(queued);
    }
    anp_key_end_event(core, core->events.key);
}
