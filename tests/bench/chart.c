#include "chart.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "report.h"

/* The page's theme need not be the browser's, so there is no background, and these two colours are
 * legible on both white and black. */
#define GREY "#768390"
#define BLUE "#2f81f7"

enum { WIDTH = 640, HEIGHT = 340, LEFT = 68, RIGHT = 610, TOP = 20, BOTTOM = 280 };
enum { MAX_POINTS = 8, LINE_HEIGHT = 15, LETTER_WIDTH = 7, LABEL_GAP = 10 };

/* The horizontal axis, in powers of ten. */
typedef struct decades {
    int first, last;
} decades;

typedef struct label {
    double left, right, y;
} label;

static decades decades_of(const chart_point *points, size_t count)
{
    double slowest = INFINITY;
    double fastest = 0;
    for (size_t i = 0; i < count; i++) {
        slowest = fmin(slowest, points[i].throughput);
        fastest = fmax(fastest, points[i].throughput);
    }
    return (decades){(int)floor(log10(slowest)), (int)floor(log10(fastest)) + 1};
}

static double x_of(decades axis, double power)
{
    return LEFT + ((RIGHT - LEFT) * (power - axis.first) / (axis.last - axis.first));
}

static double y_of(double fairness)
{
    return BOTTOM - ((BOTTOM - TOP) * fairness);
}

static void draw_axes(FILE *file, decades axis)
{
    for (int power = axis.first; power <= axis.last; power++) {
        double x = x_of(axis, power);
        fprintf(file, "<path d='M%.0f %dV%d' stroke='" GREY "' opacity='.25'/>\n", x, TOP, BOTTOM);
        fprintf(file, "<text x='%.0f' y='%d'>%g</text>\n", x, BOTTOM + 20, pow(10, power - 6));
    }
    for (int quarter = 0; quarter <= 4; quarter++) {
        double y = y_of(quarter / 4.0);
        fprintf(file, "<path d='M%d %.0fH%d' stroke='" GREY "' opacity='.25'/>\n", LEFT, y, RIGHT);
        fprintf(file, "<text x='%d' y='%.0f' text-anchor='end'>%g</text>\n", LEFT - 8, y + 4,
                quarter / 4.0);
    }
    fprintf(file, "<text x='%d' y='%d'>Speed: million leases a second, with no hold</text>\n",
            (LEFT + RIGHT) / 2, BOTTOM + 46);
    fprintf(file,
            "<text transform='translate(20 %d) rotate(-90)'>Fairness, with a 200 &#181;s hold"
            "</text>\n",
            (TOP + BOTTOM) / 2);
}

static bool overlaps(label own, const label *others, size_t count)
{
    for (const label *other = others; other < others + count; other++) {
        if (own.left < other->right && other->left < own.right &&
            fabs(own.y - other->y) < LINE_HEIGHT) {
            return true;
        }
    }
    return false;
}

static int fairest_first(const void *left, const void *right)
{
    const chart_point *one = left;
    const chart_point *other = right;
    return (one->fairness < other->fairness) - (one->fairness > other->fairness);
}

/* From the top down, so that labels which are moved down to fit stay in their points' order. */
static void draw_points(FILE *file, decades axis, const chart_point *points, size_t count)
{
    chart_point sorted[MAX_POINTS];
    memcpy(sorted, points, count * sizeof(*points));
    qsort(sorted, count, sizeof(*sorted), fairest_first);
    label labels[MAX_POINTS];
    for (size_t i = 0; i < count; i++) {
        double x = x_of(axis, log10(sorted[i].throughput));
        double y = y_of(sorted[i].fairness);
        double width = (double)strlen(sorted[i].name) * LETTER_WIDTH;
        bool fits_after = x + LABEL_GAP + width < RIGHT;
        double start = fits_after ? x + LABEL_GAP : x - LABEL_GAP;
        labels[i] = fits_after ? (label){x - LABEL_GAP, start + width, y}
                               : (label){start - width, x + LABEL_GAP, y};
        while (overlaps(labels[i], labels, i)) {
            labels[i].y++;
        }
        bool stands_out = sorted[i].name == points[0].name;
        fprintf(file,
                "<g%s><circle cx='%.0f' cy='%.0f' r='5'/>"
                "<text x='%.0f' y='%.0f' text-anchor='%s'>%s</text></g>\n",
                stands_out ? " fill='" BLUE "' font-weight='bold'" : "", x, y, start,
                labels[i].y + 4, fits_after ? "start" : "end", sorted[i].name);
    }
}

void chart_draw(const char *path, const chart_point *points, size_t count)
{
    bench_require(count >= 1 && count <= MAX_POINTS, "the chart has too few or too many points");
    FILE *file = fopen(path, "we");
    bench_require(file != NULL, "cannot create the chart's file");
    fprintf(file,
            "<svg xmlns='http://www.w3.org/2000/svg' width='%d' height='%d' viewBox='0 0 %d %d' "
            "font-family='sans-serif' font-size='13' text-anchor='middle' fill='" GREY "'>\n"
            "<title>Speed against fairness, for 32 threads and 4 resources</title>\n",
            WIDTH, HEIGHT, WIDTH, HEIGHT);
    decades axis = decades_of(points, count);
    draw_axes(file, axis);
    draw_points(file, axis, points, count);
    fprintf(file, "</svg>\n");
    bench_require(fclose(file) == 0, "cannot write the chart");
}
