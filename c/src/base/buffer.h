/* Text that grows as it is written. A zeroed buffer is empty. */
#ifndef ANP_BUFFER_H
#define ANP_BUFFER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "compiler.h"

typedef struct anp_buffer {
    char *text; /* followed by a NUL, once anything has been written */
    size_t size, capacity;
    bool failed; /* memory ran out since the last clear, so the text is not whole */
} anp_buffer;

void anp_buffer_clear(anp_buffer *buffer);
/* Makes room for 'more' bytes and a NUL. Returns where they go, or NULL. */
char *anp_buffer_reserve(anp_buffer *buffer, size_t more);
void anp_buffer_append(anp_buffer *buffer, const void *bytes, size_t size);
void anp_buffer_print(anp_buffer *buffer, const char *format, ...) ANP_PRINTF(2, 3);
void anp_buffer_free(anp_buffer *buffer);

/* For an array of 'count' elements of that size. Returns it with room for one more, or NULL if out
 * of memory, and then the array is unchanged. */
void *anp_room_for_one_more(void *array, uint32_t count, uint32_t *capacity, size_t size);

#endif
