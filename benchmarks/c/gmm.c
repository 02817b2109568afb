/* The gradient of the mixture's log posterior, with one point in each lane.

   With responsibilities r and offsets v = x - mu, a component needs only the moments W = sum r, u = sum r v and
   S = sum r v v'. Its gradient is then Q'Q u for the mean and -Q S for the factor Q. */

#include "lanes.h"

enum { BLOCKS = (N + LANES - 1) / LANES, BELOW = D * (D - 1) / 2 };

static vec points[BLOCKS][D] __attribute__((aligned(64))), shares[BLOCKS][K] __attribute__((aligned(64)));
static double factors[K][D][D], constants[K];

static void find_responsibilities(const double *mu) {
    for (int b = 0; b < BLOCKS; b++) {
        vec most = splat(-INFINITY), sum = {0};
        for (int c = 0; c < K; c++) {
            vec v[D], squared = {0};
#pragma GCC unroll 16
            for (int i = 0; i < D; i++) {
                v[i] = points[b][i] - mu[c * D + i];
                vec y = factors[c][i][i] * v[i];
#pragma GCC unroll 16
                for (int j = 0; j < i; j++) y += factors[c][i][j] * v[j];
                squared += y * y;
            }
            shares[b][c] = constants[c] - squared / 2;
            most = larger(most, shares[b][c]);
        }
        for (int c = 0; c < K; c++) sum += shares[b][c] = vexp(shares[b][c] - most);
        vec scale = pick(LANE < N - b * LANES, 1 / sum, splat(0));
        for (int c = 0; c < K; c++) shares[b][c] *= scale;
    }
}

/* A row of S at a time, so that its sums stay in registers. */
static double find_moments(int c, const double *mean, double *u, double S[D][D]) {
    vec weight = {0};
    for (int b = 0; b < BLOCKS; b++) weight += shares[b][c];
#pragma GCC unroll 16
    for (int i = 0; i < D; i++) {
        vec first = {0}, second[D] = {0};
        for (int b = 0; b < BLOCKS; b++) {
            vec weighted = shares[b][c] * (points[b][i] - mean[i]);
            first += weighted;
#pragma GCC unroll 16
            for (int j = 0; j <= i; j++) second[j] += weighted * points[b][j];
        }
        u[i] = total(first);
        for (int j = 0; j <= i; j++) S[i][j] = S[j][i] = total(second[j]) - u[i] * mean[j];
    }
    return total(weight);
}

void gradient(const double *alpha, const double *l, const double *mu, const double *q, const double *x,
              double *by_alpha, double *by_l, double *by_mu, double *by_q) {
    for (int p = 0; p < N; p++)
        for (int i = 0; i < D; i++) points[p / LANES][i][p % LANES] = x[p * D + i];
    double largest = -INFINITY, sum = 0;
    for (int c = 0; c < K; c++) largest = fmax(largest, alpha[c]);
    for (int c = 0; c < K; c++) {
        sum += exp(alpha[c] - largest);
        constants[c] = alpha[c];
        for (int j = 0, next = c * BELOW; j < D; j++) {
            constants[c] += q[c * D + j];
            factors[c][j][j] = exp(q[c * D + j]);
            for (int i = j + 1; i < D; i++) factors[c][i][j] = l[next++];
        }
    }
    find_responsibilities(mu);

    for (int c = 0; c < K; c++) {
        double(*Q)[D] = factors[c], u[D], S[D][D], Qu[D] = {0};
        double weight = find_moments(c, mu + c * D, u, S);
        by_alpha[c] = weight - N * exp(alpha[c] - largest) / sum;
        for (int i = 0; i < D; i++)
            for (int j = 0; j <= i; j++) Qu[i] += Q[i][j] * u[j];
        for (int j = 0, next = c * BELOW; j < D; j++) {
            by_mu[c * D + j] = 0;
            for (int i = j; i < D; i++) {
                double by_entry = -GAMMA * GAMMA * Q[i][j];
                for (int s = 0; s <= i; s++) by_entry -= Q[i][s] * S[s][j];
                if (i == j) by_q[c * D + j] = by_entry * Q[j][j] + weight + M;
                else by_l[next++] = by_entry;
                by_mu[c * D + j] += Q[i][j] * Qu[i];
            }
        }
    }
}
