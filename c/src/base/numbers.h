/* Arithmetic on counts and times. Times are nanoseconds, unless a name ends in _ms. */
#ifndef ANP_NUMBERS_H
#define ANP_NUMBERS_H

#include <anypool.h>

#define ANP_MILLISECOND INT64_C(1000000)
#define ANP_SECOND (1000 * ANP_MILLISECOND)

#define ANP_REASONS (ANYPOOL_REASON_GAVE_WAY + 1)

static inline int64_t anp_min(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

static inline int64_t anp_max(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

/* Adds two numbers that are not negative. The sum stops at ANYPOOL_NEVER. */
static inline int64_t anp_after(int64_t time, int64_t span)
{
    return span > ANYPOOL_NEVER - time ? ANYPOOL_NEVER : time + span;
}

static inline int64_t anp_from_ms(int64_t ms)
{
    return ms > ANYPOOL_NEVER / ANP_MILLISECOND ? ANYPOOL_NEVER : ms * ANP_MILLISECOND;
}

/* An average of 0 has had no duration yet. It rises faster than it falls, since being early costs
 * less than being late. */
static inline void anp_add_to_average(int64_t *average, int64_t duration)
{
    int64_t change = duration - *average;
    *average = anp_max(*average ? *average + (change > 0 ? change / 2 : change / 4) : duration, 1);
}

/* These two are little-endian on every machine. A compiler turns the first into one load. */
static inline uint64_t anp_read_word(const unsigned char bytes[8])
{
    return bytes[0] | ((uint64_t)bytes[1] << 8U) | ((uint64_t)bytes[2] << 16U) |
           ((uint64_t)bytes[3] << 24U) | ((uint64_t)bytes[4] << 32U) | ((uint64_t)bytes[5] << 40U) |
           ((uint64_t)bytes[6] << 48U) | ((uint64_t)bytes[7] << 56U);
}

static inline uint64_t anp_read_part_of_word(const unsigned char *bytes, size_t size)
{
    uint64_t word = 0;
    for (size_t i = 0; i < size; i++) {
        word |= (uint64_t)bytes[i] << (8 * i);
    }
    return word;
}

/* The last step of SplitMix64. */
static inline uint64_t anp_scramble(uint64_t bits)
{
    bits = (bits ^ (bits >> 30U)) * 0xBF58476D1CE4E5B9U;
    bits = (bits ^ (bits >> 27U)) * 0x94D049BB133111EBU;
    return bits ^ (bits >> 31U);
}

#endif
