"""Fits a task's last layer on frozen states: its own loss, with a ridge penalty that cross-validation chooses."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy.optimize
import tensorflow as tf

from bert_tf.training.protocol import Arrays, Tensors, Trainable

FOLDS = 5
NEVER_HELD_OUT = -1
_PENALTIES = 4.0 ** np.arange(3, -6, -1)  # Against a summed loss, on centred states of length 1 on average.
_UNJUDGED_PENALTY = 1 / 16  # Where nothing can be held out.
_ENOUGH_JUDGED = 400
_ITERATIONS, _ITERATIONS_FROM_NEAR = 50, 12
_SHARPNESSES = 2.0 ** np.arange(-2, 4.1, 0.25)


class Head(NamedTuple):
    kernel: np.ndarray
    bias: np.ndarray

    @classmethod
    def of(cls, layer: Any) -> "Head":
        return cls(layer.kernel.numpy(), layer.bias.numpy())

    def logits(self, vectors: np.ndarray) -> np.ndarray:
        return vectors @ self.kernel + self.bias


@dataclasses.dataclass(frozen=True)
class States:
    """What a head reads, for each text or token that has a label."""

    vectors: np.ndarray
    features: Arrays  # Those that the loss needs.
    folds: np.ndarray

    def where(self, chosen: np.ndarray) -> "States":
        features = {name: values[chosen] for name, values in self.features.items()}
        return States(self.vectors[chosen], features, self.folds[chosen])

    @functools.cached_property
    def spread(self) -> float:
        """The usual distance from their centre."""
        return float(np.sqrt(self.vectors.var(axis=0).sum())) or 1.0


class Fit(NamedTuple):
    loss: float  # Held out, or infinite if nothing could be.
    sharpness: float  # The factor on the logits that gives that loss.
    penalty: float
    prior: np.ndarray


class LinearProbe:
    def __init__(self, task: Trainable, states: States, priors: Sequence[np.ndarray]):
        """The kernel is drawn towards the one of `priors` that does best, or the last if none can be judged."""
        self._task, self._centre, self._spread = task, states.vectors.mean(axis=0), states.spread
        vectors = (states.vectors - self._centre) / self._spread
        # Along their principal axes the penalty is the same, and each weight can be given a step size of its own.
        variances, self._axes = np.linalg.eigh(vectors.T @ vectors / len(vectors))
        self._variances = np.append(np.maximum(variances, 0), 1)  # The last is the bias's.
        self._states = dataclasses.replace(states, vectors=vectors @ self._axes)
        self._loss_and_slope = tf.function(self._summed_loss, reduce_retracing=True, autograph=False)
        fits = [self._cross_validated(self._axes.T @ prior * self._spread) for prior in priors[::-1]]
        self.fit = min(fits, key=lambda fit: fit.loss)

    def head(self, without_folds: Sequence[int] = ()) -> Head:
        states = self._states.where(~np.isin(self._states.folds, without_folds))
        kernel, bias = self._minimised(states, self.fit.prior, self.fit.penalty, None)
        kernel = self._axes @ kernel * (self.fit.sharpness / self._spread)
        return Head(kernel, bias * self.fit.sharpness - self._centre @ kernel)

    def judge(self, logits: np.ndarray, features: Arrays) -> tuple[float, float]:
        """The loss for each example, at the best sharpness, so that mere confidence does not count. And that one."""
        losses = [float(self._loss_and_slope(logits * np.float32(each), features)[0]) for each in _SHARPNESSES]
        return min(losses) / len(logits), float(_SHARPNESSES[np.argmin(losses)])

    def _cross_validated(self, prior: np.ndarray) -> Fit:
        """Lowers the penalty for as long as that helps. Each fit starts from the one before."""
        states, best = self._states, Fit(np.inf, 1.0, _UNJUDGED_PENALTY, prior)
        sizes = np.bincount(states.folds[states.folds != NEVER_HELD_OUT])
        folds = np.flatnonzero((sizes > 0) & (np.cumsum(sizes) - sizes < _ENOUGH_JUDGED))
        if len(folds) == 0 or sizes.max() == len(states.folds):
            return best
        parts = [(states.where(states.folds != fold), states.where(states.folds == fold)) for fold in folds]
        features = {name: np.concatenate([held.features[name] for _, held in parts]) for name in states.features}
        heads: list[Head | None] = [None] * len(parts)
        for penalty in _PENALTIES.tolist():
            logits = []
            for place, (fitted, held) in enumerate(parts):
                heads[place] = head = self._minimised(fitted, prior, penalty, heads[place])
                logits.append(head.logits(held.vectors))
            fit = Fit(*self.judge(np.concatenate(logits), features), penalty, prior)
            if fit.loss > 1.01 * best.loss:
                break
            best = fit if fit.loss < best.loss else best
        return best

    def _minimised(self, states: States, prior: np.ndarray, penalty: float, near: Head | None) -> Head:
        start = np.vstack(near or (prior, np.zeros(prior.shape[1])))

        def as_head(values: np.ndarray) -> Head:
            values = values.astype(np.float32)
            return Head(values[:-1], values[-1])

        # Preconditioned, or rare labels and narrow axes take hundreds of iterations. An output's summed slope is
        # about its curvature.
        slope = self._loss_and_slope(as_head(start).logits(states.vectors), states.features)[1]
        scale = (np.outer(self._variances, np.abs(slope).sum(axis=0)) + penalty) ** -0.5

        def objective(steps: np.ndarray) -> tuple[float, np.ndarray]:
            head = as_head(start + scale * steps.reshape(scale.shape))
            loss, slope = map(np.asarray, self._loss_and_slope(head.logits(states.vectors), states.features))
            away = head.kernel - prior
            gradient = np.vstack([states.vectors.T @ slope + penalty * away, slope.sum(axis=0)])
            return float(loss + penalty / 2 * np.square(away).sum()), (scale * gradient).ravel()

        options = {"maxiter": _ITERATIONS_FROM_NEAR if near else _ITERATIONS, "maxcor": 5, "ftol": 1e-6}
        steps = scipy.optimize.minimize(objective, np.zeros(scale.size), jac=True, method="L-BFGS-B", options=options).x
        return as_head(start + scale * steps.reshape(scale.shape))

    def _summed_loss(self, logits: tf.Tensor, features: Tensors) -> tuple[tf.Tensor, tf.Tensor]:
        with tf.GradientTape() as tape:
            tape.watch(logits := tf.convert_to_tensor(logits))
            terms = self._task.losses({"logits": logits}, features)["loss"]
            loss = tf.reduce_sum(terms * self._task.loss_weights(features)["loss"])
        return loss, tape.gradient(loss, logits)
