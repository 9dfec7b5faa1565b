/* Checks the options, and makes and frees the factory's context. */
#include <stdlib.h>
#include <string.h>

#include "adapter.h"
#include "pq.h"

static const anypool_pq_options defaults = ANYPOOL_PQ_OPTIONS_INIT;

static void dispose(void *context)
{
    anp_pq *pq = context;
    if (pq->conninfo) {
        anp_wipe(pq->conninfo, strlen(pq->conninfo));
    }
    free(pq->conninfo);
    free(pq->connect_sql);
    free(pq->client_encoding);
    free(pq);
}

static anypool_status copy_options(anypool_pq_options *options, const anypool_pq_options *given,
                                   anypool_error *error)
{
    *options = defaults;
    if (given && !anp_copy_shared_fields(options, given, given->struct_size, sizeof *options)) {
        return anp_refuse(error,
                          "options.struct_size is not set: start from ANYPOOL_PQ_OPTIONS_INIT");
    }
    if (options->command_timeout_ms == ANYPOOL_DEFAULT) {
        options->command_timeout_ms = defaults.command_timeout_ms;
    }
    if (options->command_timeout_ms <= 0) {
        return anp_refuse(error, "command_timeout_ms must be more than zero");
    }
    if (options->reset_session == ANYPOOL_DEFAULT) {
        options->reset_session = ANYPOOL_AUTO;
    }
    if (options->reset_session != 0 && options->reset_session != 1 &&
        options->reset_session != ANYPOOL_AUTO) {
        return anp_refuse(error, "reset_session must be true, false or ANYPOOL_AUTO");
    }
    return ANYPOOL_OK;
}

/* libpq does not export its default receiver, but every new PGconn has that receiver, even if its
 * conninfo is malformed. */
static PQnoticeReceiver default_notice_receiver(void)
{
    PGconn *blank = PQconnectStart("malformed");
    PQnoticeReceiver receiver = PQsetNoticeReceiver(blank, NULL, NULL);
    PQfinish(blank);
    return receiver;
}

static anypool_status fill_context(anp_pq *pq, const char *conninfo,
                                   const anypool_pq_options *options, anypool_error *error)
{
    anypool_status status = copy_options(&pq->options, options, error);
    if (status != ANYPOOL_OK) {
        return status;
    }
    const char *sql = pq->options.connect_sql;
    pq->options.connect_sql = pq->connect_sql = sql ? strdup(sql) : NULL;
    const char *encoding = pq->options.client_encoding;
    pq->options.client_encoding = pq->client_encoding = encoding ? strdup(encoding) : NULL;
    pq->conninfo = anp_pq_copy_conninfo(conninfo);
    pq->default_notice_receiver = default_notice_receiver();
    if (!pq->conninfo || (sql && !pq->connect_sql) || (encoding && !pq->client_encoding) ||
        !pq->default_notice_receiver || !anp_pq_watch_forks()) {
        return ANYPOOL_NO_MEMORY;
    }
    return anp_pq_check_conninfo(pq, error);
}

anypool_status anypool_pq_factory(const char *conninfo, const anypool_pq_options *options,
                                  anypool_factory *factory, anypool_error *error)
{
    if (!conninfo) {
        return anp_refuse(error, "conninfo must not be NULL; \"\" takes libpq's defaults");
    }
    anypool_factory made = {
        .context = calloc(1, sizeof(anp_pq)),
        .create = anp_pq_create,
        .destroy = anp_pq_destroy,
        .validate = anp_pq_validate,
        .reset = anp_pq_reset,
        .dispose = dispose,
    };
    anypool_status status =
        made.context ? fill_context(made.context, conninfo, options, error) : ANYPOOL_NO_MEMORY;
    return anp_hand_over(&made, status, factory, error);
}
