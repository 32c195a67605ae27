"""Seeded synthetic tables of different shapes."""

import numpy as np

SHAPES = {
    "uniform": lambda generator, size: generator.uniform(-1.7, 1.7, size),
    "normal": lambda generator, size: generator.normal(size=size),
    "clustered": lambda generator, size: (
        generator.normal(size=(7, size[1]))[generator.integers(0, 7, size[0])] + 0.2 * generator.normal(size=size)
    ),
    "tied": lambda generator, size: generator.normal(size=size).round(1),
    "heavy-tailed": lambda generator, size: generator.standard_t(2.5, size) * 0.7,
}


def curve(x):
    """Each feature matters less than the one before, and the first and last interact."""
    order = np.arange(1, x.shape[1] + 1)
    return np.sin(3 * x / order + order) @ (1 / order) + 0.5 * np.tanh(x[:, 0] * x[:, -1])


def sample(shape, rows, features, held=0, seed=0):
    """x and y, then `held` more rows of each."""
    generator = np.random.default_rng(seed)
    x = SHAPES[shape](generator, (rows + held, features))
    y = curve(x) + 0.3 * generator.normal(size=rows + held)
    return x[:rows], y[:rows], x[rows:], y[rows:]


def wave(rows, seed=0):
    generator = np.random.default_rng(seed)
    x = generator.random(rows)
    return x[:, None], wave_curve(x) + 0.1 * generator.normal(size=rows)


def wave_curve(x):
    return x - 1.2 * x**2 - 0.8 * x**3 + 0.6 * np.cos(6 * np.pi * x**3)
