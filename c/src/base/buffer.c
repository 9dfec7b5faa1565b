#include "buffer.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void anp_buffer_clear(anp_buffer *buffer)
{
    buffer->size = 0;
    buffer->failed = false;
}

char *anp_buffer_reserve(anp_buffer *buffer, size_t more)
{
    size_t needed = buffer->size + more + 1;
    if (needed > buffer->capacity && !buffer->failed) {
        char *text = realloc(buffer->text, 2 * needed);
        buffer->failed = !text;
        buffer->text = text ? text : buffer->text;
        buffer->capacity = text ? 2 * needed : buffer->capacity;
    }
    return buffer->failed ? NULL : buffer->text + buffer->size;
}

void anp_buffer_append(anp_buffer *buffer, const void *bytes, size_t size)
{
    char *end = anp_buffer_reserve(buffer, size);
    if (end) {
        memcpy(end, bytes, size);
        end[size] = '\0';
        buffer->size += size;
    }
}

void anp_buffer_print(anp_buffer *buffer, const char *format, ...)
{
    /* Most pieces are short, and need only the first try. */
    size_t room = 200;
    for (char *end; (end = anp_buffer_reserve(buffer, room)) != NULL;) {
        va_list arguments;
        va_start(arguments, format);
        size_t size = (size_t)vsnprintf(end, room + 1, format, arguments);
        va_end(arguments);
        if (size <= room) {
            buffer->size += size;
            return;
        }
        room = size;
    }
}

void anp_buffer_free(anp_buffer *buffer)
{
    free(buffer->text);
    *buffer = (anp_buffer){0};
}

void *anp_room_for_one_more(void *array, uint32_t count, uint32_t *capacity, size_t size)
{
    if (count < *capacity) {
        return array;
    }
    uint32_t larger = count ? 2 * count : 1;
    void *moved = realloc(array, larger * size);
    *capacity = moved ? larger : *capacity;
    return moved;
}
