/* Eight doubles at a time, and the functions of them that the compiler cannot vectorise without -ffast-math. */

#include <math.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

enum { LANES = 8 };
typedef double vec __attribute__((vector_size(8 * LANES), aligned(8)));
typedef int64_t mask __attribute__((vector_size(8 * LANES), aligned(8)));

static const mask LANE = {0, 1, 2, 3, 4, 5, 6, 7};

static inline vec splat(double x) { return x - (vec){0}; }

static inline vec pick(mask chosen, vec a, vec b) { return (vec)((chosen & (mask)a) | (~chosen & (mask)b)); }

static inline vec larger(vec a, vec b) { return pick(a > b, a, b); }

static inline double total(vec x) { return ((x[0] + x[4]) + (x[2] + x[6])) + ((x[1] + x[5]) + (x[3] + x[7])); }

/* The first `count` numbers at `from`, and `rest` in the other lanes. */
static inline vec load(const double *from, long count, double rest) {
    if (count >= LANES) return *(const vec *)from;
    vec x = splat(rest);
    for (long i = 0; i < count; i++) x[i] = from[i];
    return x;
}

static inline void store(double *to, long count, vec x) {
    if (count >= LANES) *(vec *)to = x;
    else for (long i = 0; i < count; i++) to[i] = x[i];
}

/* For x below 709; zero below -708. With x = k log 2 + r, this is 2^k times the Taylor series of exp r. */
static inline vec vexp(vec x) {
    const double rounder = 0x1.8p52;
    vec shifted = x * 1.4426950408889634 + rounder, k = shifted - rounder;
    vec r = x - k * 6.93147180369123816490e-01 - k * 1.90821492927058770002e-10;
    vec r2 = r * r, r4 = r2 * r2;
    vec low = (1 + r) + r2 * (1. / 2 + r * (1. / 6));
    vec middle = (1. / 24 + r * (1. / 120)) + r2 * (1. / 720 + r * (1. / 5040));
    vec high = (1. / 40320 + r * (1. / 362880)) + r2 * (1. / 3628800 + r * (1. / 39916800)) + r4 * (1. / 479001600);
    vec series = low + r4 * (middle + r4 * high);
    return pick(x < -708, splat(0), (vec)((mask)series + ((mask)shifted << 52)));
}

static inline vec sigmoid(vec x) { return 1 / (1 + vexp(larger(x, splat(-700)) * -1)); }

static inline vec vtanh(vec x) { return 2 * sigmoid(2 * x) - 1; }
