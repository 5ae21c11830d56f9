"""The proximal step of the ridge-and-bridge penalty, and Adam fused with it into one pass."""

import math

import numpy as np

from deepshrink.compiled import REORDER_SUMS, kernel
from deepshrink.devices import Array

_MOMENTUM = 0.8
_SQUARE_MOMENTUM = 0.99
_EPSILON = 1e-8
_NEWTON_STEPS = 10


@kernel()
def bridge_step(value: float, strength: float, power: float) -> float:
    """The w that minimises (w - value)**2 / 2 + strength * |w|**power."""
    size = abs(value)
    if size == 0 or strength == 0:
        return value
    if power == 1:
        return math.copysign(max(size - strength, 0.0), value)
    if power == 1.5:
        root = 2 * size / (1.5 * strength + math.sqrt(2.25 * strength**2 + 4 * size))
        return math.copysign(root * root, value)
    if power < 1:
        # Below the threshold 0 is the minimum; above it, the solution jumps to at least `jump`.
        if power == 0.5:
            if size**3 <= 3.375 * strength**2:
                return 0.0
            angle = math.acos(strength / 4 * (3 / size) * math.sqrt(3 / size))
            return 2 / 3 * value * (1 + math.cos(2 / 3 * (math.pi - angle)))
        jump = (2 * strength * (1 - power)) ** (1 / (2 - power))
        if size <= jump * (2 - power) / (2 - 2 * power):
            return 0.0
        root = size
    else:
        root = min(size, (size / (strength * power)) ** (1 / (power - 1)))
    # Newton's method on log(w), where the condition is convex, so it descends onto the root.
    for _ in range(50):
        pull = strength * power * root ** (power - 1)
        step = (root + pull - size) / (root + (power - 1) * pull)
        if not step > 1e-9:
            break
        root *= math.exp(-step)
    return math.copysign(root, value)


@kernel(fastmath=REORDER_SUMS)
def proximal_adam(
    weights: np.ndarray,
    gradient: np.ndarray,
    mean: np.ndarray,
    square: np.ndarray,
    gates: np.ndarray,
    strengths: np.ndarray,
    step: int,
    rate: float,
    l1_ratio: float,
    power: float,
) -> None:
    """One step, in place, on the loss plus the penalty.

    Arrays are float32, and the first four are networks by outputs by inputs. `gates` is networks by
    inputs; a weight of 0 behind a gate of 0 stays there. Each input has one of the `strengths`.
    `step` counts from 1.
    """
    real = np.float32
    keep, keep_square = real(_MOMENTUM), real(_SQUARE_MOMENTUM)
    take, take_square = real(1 - _MOMENTUM), real(1 - _SQUARE_MOMENTUM)
    unbias = real(1 / (1 - _MOMENTUM**step))
    unbias_square = real(1 / (1 - _SQUARE_MOMENTUM**step))
    epsilon, stiffness, zero = real(_EPSILON), real(1 / rate), real(0)
    lasso, ridge = real(l1_ratio if power == 1 else 0), real(1 - l1_ratio)
    for network in range(weights.shape[0]):
        gate = gates[network]
        for output in range(weights.shape[1]):
            w, g = weights[network, output], gradient[network, output]
            m, v = mean[network, output], square[network, output]
            for i in range(len(w)):
                slope = g[i] * gate[i]
                m[i] = keep * m[i] + take * slope
                v[i] = keep_square * v[i] + take_square * slope * slope
                curvature = (np.sqrt(v[i] * unbias_square) + epsilon) * stiffness
                pulled = w[i] * curvature - m[i] * unbias
                l1, l2 = lasso * strengths[i], ridge * strengths[i]
                w[i] = (max(pulled - l1, zero) + min(pulled + l1, zero)) / (curvature + l2)
            if power != 1:  # apart, so that the loop above vectorises
                for i in range(len(w)):
                    curvature = (np.sqrt(v[i] * unbias_square) + epsilon) * stiffness
                    bridge = l1_ratio * strengths[i] / (curvature + ridge * strengths[i])
                    w[i] = bridge_step(float(w[i]), bridge, power)


def proximal_adam_on_tensors(
    weights: Array,
    gradient: Array,
    mean: Array,
    square: Array,
    gates: Array,
    strengths: Array,
    step: int,
    rate: float,
    l1_ratio: float,
    power: float,
) -> None:
    """`proximal_adam` in few of torch's operations, as each costs a launch. None reads a value."""
    slope = gradient * gates[:, None]
    mean.lerp_(slope, 1 - _MOMENTUM)
    square.mul_(_SQUARE_MOMENTUM).addcmul_(slope, slope, value=1 - _SQUARE_MOMENTUM)
    # The curvature and all that meets it are in this unit, which saves a multiplication.
    unit = 1 / (rate * math.sqrt(1 - _SQUARE_MOMENTUM**step))
    curvature = square.sqrt().add_(_EPSILON / (rate * unit))
    weights.mul_(curvature).sub_(mean, alpha=1 / (unit * (1 - _MOMENTUM**step)))
    curvature.add_(strengths, alpha=(1 - l1_ratio) / unit)
    if power == 1:
        sizes = weights.abs().sub_(strengths, alpha=l1_ratio / unit).relu_().div_(curvature)
    else:
        sizes = bridge_sizes(
            weights.abs() / curvature, strengths * (l1_ratio / unit) / curvature, power
        )
    weights.sign_().mul_(sizes)


def bridge_sizes(sizes: Array, strengths: Array, power: float) -> Array:
    """`bridge_step` of tensors that are not negative. To test for convergence would be to wait."""
    if power < 1:
        jumps = (2 * (1 - power) * strengths) ** (1 / (2 - power))
        roots = sizes * (sizes > jumps * ((2 - power) / (2 - 2 * power)))
    else:
        roots = sizes.fmin((sizes / (power * strengths)) ** (1 / (power - 1)))
    slopes = power * strengths
    for _ in range(_NEWTON_STEPS):
        pulls = (roots ** (power - 1)).mul_(slopes)
        steps = (sizes - roots).sub_(pulls).div_(roots.add(pulls, alpha=power - 1))
        roots.mul_(steps.nan_to_num_(0, 0, 0).exp_())  # a root of 0 stays
    return roots
