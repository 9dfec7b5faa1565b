/* A member that is 200 ms late for an exchange counts as stopped, and loses its turn. A busy
 * machine can make any thread that late, so in the suites that check who is served first, each row
 * says that its member stays active for longer. */
#include "cap.h"
#include "harness.h"

void __real_anp_row_write(const anp_row *row, anp_buffer *text);

/* NOLINTNEXTLINE(misc-use-internal-linkage): the linker calls for it */
void __wrap_anp_row_write(const anp_row *row, anp_buffer *text)
{
    anp_row lasting = *row;
    lasting.active_until += row->active_until ? PATIENCE * ANP_MILLISECOND : 0;
    __real_anp_row_write(&lasting, text);
}
