/* A model-predictive controller. controller.py exports the two functions that it calls, and builds it. */

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "advance.h"
#include "plan_cost.h"

enum { HORIZON = 30, TICKS = 200, ITERATIONS = 60 };

static double evaluate(const double *plan, const double *state, double *slope, void *workspace) {
    double cost;
    int status = plan_cost(HORIZON, plan, state, &cost, slope, workspace);
    if (status) {
        fprintf(stderr, "%s\n", plan_cost_error(status));
        exit(1);
    }
    return cost;
}

/* Projected gradient descent. The step grows while it helps, and shrinks when it does not. */
static void improve(double *plan, const double *state, void *workspace) {
    double slope[HORIZON], trial[HORIZON], trial_slope[HORIZON], step = 1;
    double cost = evaluate(plan, state, slope, workspace);
    for (int iteration = 0; iteration < ITERATIONS; iteration++) {
        for (int k = 0; k < HORIZON; k++) trial[k] = fmax(-1, fmin(1, plan[k] - step * slope[k]));
        double trial_cost = evaluate(trial, state, trial_slope, workspace);
        step *= trial_cost < cost ? 1.5 : 0.3;
        if (trial_cost < cost) {
            cost = trial_cost;
            memcpy(plan, trial, sizeof trial);
            memcpy(slope, trial_slope, sizeof slope);
        }
    }
}

int main(void) {
    void *workspace = malloc(plan_cost_workspace(HORIZON)); /* With this, planning allocates nothing. */
    double plan[HORIZON] = {0}, state[2] = {3, 0};
    clock_t start = clock();
    for (int tick = 0; tick < TICKS; tick++) {
        improve(plan, state, workspace);
        if (advance(state, plan[0], state, NULL)) return 1; /* This stands in for the real pendulum. */
        memmove(plan, plan + 1, sizeof plan - sizeof *plan);
    }
    printf("angle from the top: %.1e\n", fabs(atan2(sin(state[0]), cos(state[0]))));
    printf("microseconds per tick: %.0f\n", 1e6 * (double) (clock() - start) / CLOCKS_PER_SEC / TICKS);
    free(workspace);
    return 0;
}
