"""The ranker's network, trained online by Adagrad.

    hidden(c) = relu(features(c) · W + circumstances · V)
    logit(c)  = log prior(c) + hidden(c) · u + features(c) · d
    logit(none) = log NONE_PRIOR + relu(circumstances · V) · n

A softmax over the candidates and "none of these" gives the probabilities. u, d and n start at zero, so an untrained
network follows the evidence as it stands.
"""

import numpy as np

from foretrail.compiled import Struct, inline, routine
from foretrail.compiled.intrinsics import LANES, Floats, add_product
from foretrail.prediction.features import CANDIDATES, CIRCUMSTANCES, FEATURES, NONE_PRIOR

HIDDEN = LANES
LEARNING_RATE = np.float32(0.05)
FIRST_SQUARES = 0.1
KEEP_SQUARES = np.float32(1 - 2.0**-17)  # so that learning never quite stops
AVERAGING = 500
LEAST_PRIOR = 1e-4

# The weights are one matrix with these rows: W, V, u, n, then d over two rows.
V, U, N, D = FEATURES, FEATURES + CIRCUMSTANCES, FEATURES + CIRCUMSTANCES + 1, FEATURES + CIRCUMSTANCES + 2
ROWS = D + 2

NETWORK = np.dtype(
    [
        ("updates", "i8"),
        ("weights", "f4", (ROWS, HIDDEN)),
        ("squares", "f4", (ROWS, HIDDEN)),  # of the gradients so far
        ("average", "f4", (ROWS, HIDDEN)),  # of the recent weights: steadier than the latest, so it serves
    ]
)
PASS = np.dtype(
    [
        ("shared", "f4", HIDDEN),
        ("hidden", "f4", (CANDIDATES, HIDDEN)),
        ("probability", "f4", CANDIDATES + 1),  # "none of these" comes after the last candidate
        ("gradient", "f4", (ROWS, HIDDEN)),
    ]
)


def new_network() -> Struct:
    network = np.zeros(1, NETWORK)
    network["weights"][0, :U] = np.random.RandomState(0).normal(0, 0.15, (U, HIDDEN))
    network["average"], network["squares"] = network["weights"], FIRST_SQUARES
    return network


@inline
def softmax(logits: Floats, count: int) -> None:
    highest, total = logits[0], np.float32(0)
    for option in range(count):
        highest = max(highest, logits[option])
    for option in range(count):
        logits[option] = np.exp(max(logits[option] - highest, np.float32(-30)))
        total += logits[option]
    for option in range(count):
        logits[option] /= total


@routine
def forward(state: Struct, weights: Floats, question: Struct) -> None:
    zero = np.float32(0)
    for unit in range(HIDDEN):
        state.shared[unit] = 0
    add_product(state.shared, question.circumstances, weights[V:])
    for candidate in range(question.size):
        for unit in range(HIDDEN):
            state.hidden[candidate, unit] = state.shared[unit]
        add_product(state.hidden[candidate], question.features[candidate], weights)
        logit = np.log(question.prior[candidate] + np.float32(LEAST_PRIOR))
        for unit in range(HIDDEN):
            logit += max(state.hidden[candidate, unit], zero) * weights[U, unit]
        for unit in range(HIDDEN):
            logit += question.features[candidate, unit] * weights[D, unit]
        for unit in range(FEATURES - HIDDEN):
            logit += question.features[candidate, HIDDEN + unit] * weights[D + 1, unit]
        state.probability[candidate] = logit
    logit = np.float32(np.log(NONE_PRIOR))
    for unit in range(HIDDEN):
        logit += max(state.shared[unit], zero) * weights[N, unit]
    state.probability[question.size] = logit
    softmax(state.probability, question.size + 1)


@routine
def backward(state: Struct, weights: Floats, question: Struct, answer: int) -> None:
    """The gradient of -log probability[answer] after `forward`, whose results it overwrites."""
    gradient, errors, zero = state.gradient, state.probability, np.float32(0)
    for row in range(ROWS):
        for unit in range(HIDDEN):
            gradient[row, unit] = 0
    errors[answer] -= 1
    for unit in range(HIDDEN):
        gradient[N, unit] = errors[question.size] * max(state.shared[unit], zero)
        state.shared[unit] = errors[question.size] * weights[N, unit] if state.shared[unit] > 0 else zero
    for candidate in range(question.size):
        error = errors[candidate]
        for unit in range(HIDDEN):
            hidden = state.hidden[candidate, unit]
            blame = error * weights[U, unit] * np.float32(hidden > 0)
            gradient[U, unit] += error * max(hidden, zero)
            gradient[D, unit] += error * question.features[candidate, unit]
            state.hidden[candidate, unit] = blame
            state.shared[unit] += blame
        for unit in range(FEATURES - HIDDEN):
            gradient[D + 1, unit] += error * question.features[candidate, HIDDEN + unit]
    for feature in range(FEATURES):
        add_product(gradient[feature], question.features[: question.size, feature], state.hidden)
    for circumstance in range(CIRCUMSTANCES):
        for unit in range(HIDDEN):
            gradient[V + circumstance, unit] = question.circumstances[circumstance] * state.shared[unit]


@routine
def descend(network: Struct, gradient: Floats) -> None:
    network.updates += 1
    pull = np.float32(max(1 / AVERAGING, 10 / (network.updates + 9)))
    for row in range(ROWS):
        for unit in range(HIDDEN):
            slope = gradient[row, unit]
            squares = max(network.squares[row, unit] * KEEP_SQUARES + slope * slope, np.float32(FIRST_SQUARES))
            weight = network.weights[row, unit] - LEARNING_RATE * slope / np.sqrt(squares)
            network.squares[row, unit], network.weights[row, unit] = squares, weight
            network.average[row, unit] += pull * (weight - network.average[row, unit])
