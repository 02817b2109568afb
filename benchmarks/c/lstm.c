/* The gradient of the LSTM's loss, with a whole layer in one vector and the gates kept on a tape. */

#include "lanes.h"

_Static_assert(WIDTH <= LANES, "a layer must fit in one vector");

enum { FORGET, REMEMBER, SHOW, CHANGE, GATES, STEPS = LENGTH - 1 };

typedef struct {
    vec input, hidden, memory, gates[GATES], squashed;
} Cell;

static struct {
    Cell cells[LAYERS];
    vec by_output;
} tape[STEPS] __attribute__((aligned(64)));

/* Row i, which has another after it or else is read lane by lane. */
static inline vec row(const double *rows, long i, long count) {
    if ((count - i) * WIDTH < LANES) return load(rows + i * WIDTH, WIDTH, 0);
    return pick(LANE < WIDTH, load(rows + i * WIDTH, LANES, 0), splat(0));
}

void gradient(const double *main, const double *extra, const double *state, const double *sequence, double *out) {
    /* Each layer has its weights, then its biases. */
    vec w[LAYERS][2 * GATES], hidden[LAYERS], memory[LAYERS];
    vec scale_in = row(extra, 0, 3), scale_out = row(extra, 1, 3), offset = row(extra, 2, 3);
    vec by_w[LAYERS][2 * GATES] = {0}, by_hidden[LAYERS] = {0}, by_memory[LAYERS] = {0}, by_extra[3] = {0};
    for (int j = 0; j < LAYERS; j++) {
        for (int g = 0; g < 2 * GATES; g++) w[j][g] = row(main, 2 * GATES * j + g, 2 * GATES * LAYERS);
        hidden[j] = row(state, 2 * j, 2 * LAYERS);
        memory[j] = row(state, 2 * j + 1, 2 * LAYERS);
    }

    for (long t = 0; t < STEPS; t++) {
        vec u = scale_in * row(sequence, t, LENGTH), next = row(sequence, t + 1, LENGTH);
        for (int j = 0; j < LAYERS; j++) {
            vec f = sigmoid(u * w[j][FORGET] + w[j][GATES + FORGET]);
            vec i = sigmoid(hidden[j] * w[j][REMEMBER] + w[j][GATES + REMEMBER]);
            vec o = sigmoid(u * w[j][SHOW] + w[j][GATES + SHOW]);
            vec g = vtanh(hidden[j] * w[j][CHANGE] + w[j][GATES + CHANGE]);
            vec new_memory = memory[j] * f + i * g, squashed = vtanh(new_memory);
            tape[t].cells[j] = (Cell){u, hidden[j], memory[j], {f, i, o, g}, squashed};
            memory[j] = new_memory;
            u = hidden[j] = o * squashed;
        }
        vec e = pick(LANE < WIDTH, vexp(scale_out * u + offset), splat(0));
        vec by_y = (e * (total(next) / (2 + total(e))) - next) * (1. / (STEPS * WIDTH));
        by_extra[1] += by_y * u;
        by_extra[2] += by_y;
        tape[t].by_output = by_y * scale_out;
    }

    for (long t = STEPS - 1; t >= 0; t--) {
        vec by_u = tape[t].by_output;
        for (int j = LAYERS - 1; j >= 0; j--) {
            const Cell *cell = &tape[t].cells[j];
            vec f = cell->gates[FORGET], i = cell->gates[REMEMBER], o = cell->gates[SHOW], g = cell->gates[CHANGE];
            vec by_h = by_hidden[j] + by_u, by_c = by_memory[j] + by_h * o * (1 - cell->squashed * cell->squashed);
            vec by[GATES] = {by_c * cell->memory * f * (1 - f), by_c * g * i * (1 - i),
                             by_h * cell->squashed * o * (1 - o), by_c * i * (1 - g * g)};
            for (int gate = 0; gate < GATES; gate++) {
                by_w[j][gate] += by[gate] * (gate == FORGET || gate == SHOW ? cell->input : cell->hidden);
                by_w[j][GATES + gate] += by[gate];
            }
            by_memory[j] = by_c * f;
            by_hidden[j] = by[REMEMBER] * w[j][REMEMBER] + by[CHANGE] * w[j][CHANGE];
            by_u = by[FORGET] * w[j][FORGET] + by[SHOW] * w[j][SHOW];
        }
        by_extra[0] += by_u * row(sequence, t, LENGTH);
    }

    for (int j = 0; j < LAYERS; j++)
        for (int g = 0; g < 2 * GATES; g++, out += WIDTH) store(out, WIDTH, by_w[j][g]);
    for (int k = 0; k < 3; k++, out += WIDTH) store(out, WIDTH, by_extra[k]);
}
