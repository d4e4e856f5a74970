import types

import numpy as np
import pytest
import tensorflow as tf
from sklearn import linear_model

from bert_tf.training.linear_probe import FOLDS, NEVER_HELD_OUT, LinearProbe, States


def task_of(loss):
    return types.SimpleNamespace(
        losses=lambda outputs, features: {"loss": loss(features["labels"], outputs["logits"])},
        loss_weights=lambda features: {"loss": features["example_weights"]},
    )


CLASSES = task_of(tf.nn.sparse_softmax_cross_entropy_with_logits)
SCORES = task_of(lambda scores, logits: tf.square(logits[:, 0] - scores))


def states_of(count, outputs, noise=0.5):
    random = np.random.RandomState(0)
    vectors, kernel = random.normal(size=(count, 6)), random.normal(size=(6, outputs))
    logits = vectors @ kernel + noise * random.normal(size=(count, outputs))
    labels = logits.argmax(axis=1) if outputs > 1 else logits[:, 0].astype(np.float32)
    features = {"labels": labels, "example_weights": np.ones(count, np.float32)}
    return States((vectors * 0.01 + 3).astype(np.float32), features, np.arange(count) % FOLDS), kernel


@pytest.mark.parametrize("outputs", [1, 3])
def test_the_head_is_scikit_learns_at_the_same_penalty(outputs):
    states, _ = states_of(200, outputs)
    probe = LinearProbe(CLASSES if outputs > 1 else SCORES, states, [np.zeros((6, outputs), np.float32)])
    standard = (states.vectors - states.vectors.mean(axis=0)).astype(float) / states.spread
    if outputs > 1:
        theirs = linear_model.LogisticRegression(C=1 / probe.fit.penalty, tol=1e-8).fit(
            standard, states.features["labels"]
        )
        expected = theirs.decision_function(standard)
    else:
        expected = linear_model.Ridge(probe.fit.penalty / 2).fit(standard, states.features["labels"]).predict(standard)
    ours = probe.head().logits(states.vectors) / probe.fit.sharpness
    np.testing.assert_allclose(ours.ravel(), expected.ravel(), atol=0.02 * np.abs(expected).max())


def test_rare_labels_on_narrow_axes_are_fitted_to_the_end():
    """As a tagger's are: most words are outside any span, and the states vary far more along a few axes."""
    random = np.random.RandomState(0)
    causes = random.normal(size=(3000, 40))
    labels = (causes @ random.normal(size=(40, 5)) / 3 + [5, 0, 0, 0, 0] + random.gumbel(size=(3000, 5))).argmax(axis=1)
    vectors = (causes / np.arange(1, 41)) @ np.linalg.qr(random.normal(size=(40, 40)))[0]
    features = {"labels": labels, "example_weights": np.ones(3000, np.float32)}
    states = States(vectors.astype(np.float32), features, np.arange(3000) % FOLDS)
    probe = LinearProbe(CLASSES, states, [np.zeros((40, 5), np.float32)])
    standard = (vectors - vectors.mean(axis=0)) / states.spread
    theirs = linear_model.LogisticRegression(C=1 / probe.fit.penalty, solver="newton-cholesky").fit(standard, labels)
    ours = tf.nn.softmax(probe.head().logits(states.vectors) / probe.fit.sharpness)
    np.testing.assert_allclose(ours, theirs.predict_proba(standard), atol=0.02)


def test_noisier_labels_get_a_higher_penalty():
    penalties = [LinearProbe(SCORES, states_of(60, 1, noise)[0], [np.zeros((6, 1))]).fit.penalty for noise in (0.01, 5)]
    assert penalties[0] < penalties[1]


@pytest.mark.parametrize("sign", [1, -1])
def test_a_prior_is_used_only_if_it_helps(sign):
    states, kernel = states_of(20, 3)
    probe = LinearProbe(CLASSES, states, [np.zeros((6, 3), np.float32), np.float32(sign * 200 * kernel)])
    assert probe.fit.prior.any() == (sign == 1)


def test_with_one_example_of_each_class_the_head_still_tells_them_apart():
    features = {"labels": np.arange(4), "example_weights": np.ones(4, np.float32)}
    states = States(np.eye(4, dtype=np.float32), features, np.full(4, NEVER_HELD_OUT))
    head = LinearProbe(CLASSES, states, [np.zeros((4, 4), np.float32)]).head()
    assert head.logits(states.vectors).argmax(axis=1).tolist() == [0, 1, 2, 3]
