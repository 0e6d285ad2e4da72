"""Work that is not inference, as a JAX user writes it: f(inputs, weights, **options)."""

from __future__ import annotations

from itertools import islice

import jax
import jax.numpy as jnp
from jax import Array, lax

from benchmarks.models_jax import Arrays, Attention, gelu_mlp, layer_norm, widen


def language_model_loss(parameters: Arrays, tokens: Array, layers: int, heads: int, attend: Attention) -> Array:
    """A decoder with tied embeddings, asked for each next token."""
    table, positions, *others = parameters
    rest = iter(others)
    x = table[tokens[:, :-1]] + positions
    for _ in range(layers):
        qkv = (layer_norm(x, *islice(rest, 2)) @ next(rest) + next(rest)).reshape(*x.shape[:2], 3, heads, -1)
        mixed = attend(qkv[:, :, 0], qkv[:, :, 1], qkv[:, :, 2], is_causal=True)
        x = x + mixed.reshape(x.shape) @ next(rest) + next(rest)
        x = x + gelu_mlp([layer_norm(x, *islice(rest, 2))], list(islice(rest, 4)))
    scores = jax.nn.log_softmax(widen(layer_norm(x, *islice(rest, 2)) @ table.T))
    return -jnp.take_along_axis(scores, tokens[:, 1:, None], -1).mean()


def training_step(
    inputs: Arrays, weights: Arrays, layers: int, heads: int, attend: Attention = jax.nn.dot_product_attention
) -> tuple[Arrays, Arrays]:
    """Descent with momentum. The new velocities are mostly gradient, so checking them checks it."""
    tokens, *state = inputs
    parameters, velocities = state[: len(state) // 2], state[len(state) // 2 :]
    gradients = jax.grad(language_model_loss)(parameters, tokens, layers, heads, attend)
    velocities = [0.9 * velocity + gradient for velocity, gradient in zip(velocities, gradients)]
    return [parameter - 0.1 * velocity for parameter, velocity in zip(parameters, velocities)], velocities


def recurrence(inputs: Arrays, weights: Arrays) -> Array:
    hidden, incoming, bias = weights

    def step(state: Array, x: Array) -> tuple[Array, Array]:
        state = jnp.tanh(state @ hidden + x @ incoming + bias)
        return state, state

    states: Array = lax.scan(step, jnp.zeros_like(inputs[0][0]), inputs[0])[1]
    return states


def conjugate_gradient(inputs: Arrays, weights: Arrays) -> Array:
    """Solves a screened Poisson equation on a grid, until the residual has fallen by 10,000."""
    State = tuple[Array, Array, Array, Array]
    source = inputs[0]
    start = jnp.vdot(source, source)

    def operator(u: Array) -> Array:
        wide = jnp.pad(u, 1)
        return 4.02 * u - wide[:-2, 1:-1] - wide[2:, 1:-1] - wide[1:-1, :-2] - wide[1:-1, 2:]

    def step(state: State) -> State:
        x, residual, direction, norm = state
        image = operator(direction)
        length = norm / jnp.vdot(direction, image)
        residual = residual - length * image
        new_norm = jnp.vdot(residual, residual)
        return x + length * direction, residual, residual + new_norm / norm * direction, new_norm

    return lax.while_loop(lambda state: state[3] > 1e-8 * start, step, (jnp.zeros_like(source), source, source, start))[
        0
    ]


def segment_sum(inputs: Arrays, weights: Arrays, segments: int) -> Array:
    return jax.ops.segment_sum(inputs[0], inputs[1], segments)


def sort(inputs: Arrays, weights: Arrays) -> Array:
    return jnp.sort(inputs[0])


def fft(inputs: Arrays, weights: Arrays) -> Array:
    return jnp.fft.fft(lax.complex(*inputs))


def solve(inputs: Arrays, weights: Arrays) -> Array:
    """The diagonal keeps every system well conditioned, so that no one of them decides the error."""
    matrices, sides = inputs
    solutions: Array = jnp.linalg.solve(matrices + 3 * jnp.eye(matrices.shape[-1], dtype=matrices.dtype), sides)
    return solutions
