/* Draws speed against fairness as an SVG file. */
#ifndef BENCH_CHART_H
#define BENCH_CHART_H

#include <stddef.h>

typedef struct chart_point {
    const char *name;  /* written as it is, so with no markup characters */
    double throughput; /* cycles a second */
    double fairness;   /* from 0 to 1 */
} chart_point;

/* The first point stands out from the rest. */
void chart_draw(const char *path, const chart_point *points, size_t count);

#endif
