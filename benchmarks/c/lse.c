/* The gradient of logsumexp is the softmax. */

#include "lanes.h"

void gradient(const double *restrict x, double *restrict out) {
    vec most = splat(-INFINITY), other = most, sum = {0};
    long i = 0;
    for (; i + 2 * LANES <= N; i += 2 * LANES) {
        most = larger(most, load(x + i, LANES, 0));
        other = larger(other, load(x + i + LANES, LANES, 0));
    }
    double largest = -INFINITY;
    for (int rest = 0; rest < N % (2 * LANES); rest++) largest = fmax(largest, x[i + rest]);
    for (int lane = 0; lane < LANES; lane++) largest = fmax(largest, fmax(most[lane], other[lane]));

    for (i = 0; i < N; i += LANES) {
        vec e = vexp(load(x + i, N - i, -INFINITY) - largest);
        store(out + i, N - i, e);
        sum += e;
    }
    double scale = 1 / total(sum);
    for (i = 0; i < N; i++) out[i] *= scale;
}
