"""Which head a classifier has: BERT's on [CLS], one on embeddings or on every token, or an NLI model's."""

import dataclasses
from collections.abc import Iterator

import numpy as np

from bert_tf.config.options import Choice
from bert_tf.data.reader import Settings
from bert_tf.modeling.config import EncoderConfig
from bert_tf.modeling.embedding_classifier import BiEncoderClassifier, EmbeddingClassifier
from bert_tf.modeling.entailment_classifier import EntailmentClassifier
from bert_tf.modeling.network import Network, SequenceClassifier
from bert_tf.modeling.window_classifier import WindowClassifier
from bert_tf.tasks.classification import reranking
from bert_tf.tasks.classification.settings import ClassifierSettings
from bert_tf.weights import sentence_models
from bert_tf.weights.checkpoint import Checkpoint

_LONG_SHARE = 1 / 3  # Of the texts. With more that need windows, the head reads every token.
# With fewer pairs, an embedding model is trained as a bi-encoder. That wins at 1,000; where it stops is an estimate.
_PAIRS_FOR_CLASSES, _PAIRS_FOR_SCORES = 2_000, 10_000


def network(config: EncoderConfig, settings: ClassifierSettings) -> Network:
    outputs = len(settings.labels or ["score"])
    if settings.hypothesis_template:
        return EntailmentClassifier(config)
    if settings.token_head:
        return WindowClassifier(config, outputs)
    if settings.pooling == "cls":
        return SequenceClassifier(config, outputs, averages_windows=not settings.labels)
    kind = BiEncoderClassifier if settings.is_bi_encoder else EmbeddingClassifier
    return kind(config, outputs, settings.embedding_modes, settings.embedding_dense)


def choices(model: Checkpoint, settings: Settings, lengths: np.ndarray, count: int) -> Iterator[Choice]:
    """For --recipe=auto. `lengths` are of a sample of the `count` training texts, in tokens."""
    windows = "long_texts" not in settings or settings["long_texts"] == "windows"
    if "long_texts" not in settings:
        yield Choice("long_texts", "windows", "A longer text is then read whole.")
    if "pooling" in settings:
        yield Choice("pooling", settings["pooling"], "The model's head has it.")
    elif _suits_bi_encoder(model, settings, count):
        yield Choice(
            "pooling", "bi_encoder", "The model compares embeddings well, and these are few pairs to learn from."
        )
    elif windows and np.mean(lengths > settings["max_seq_length"]) > _LONG_SHARE:
        return
    elif settings.get("is_pair"):
        yield Choice("pooling", "cls", "A pair is read as one sequence, by the head that transformers has.")
    elif _own_pooling(model):
        yield Choice("pooling", "own", "The model says how its tokens are pooled into an embedding.")
    else:
        yield Choice("pooling", "mean", "Before training, the tokens' mean says more of a text than [CLS] does.")


def implied(values: Settings, given: frozenset[str]) -> Settings:
    """`token_head` is unset only in training. Windows ask for it, unless they came with another head."""
    has_other_head = "pooling" in given or ("pooling" in values and "long_texts" not in given)
    token_head = values.get("token_head", values.get("long_texts") == "windows" and not has_other_head)
    head = {"token_head": token_head, **({"pooling": "cls"} if token_head and "pooling" not in given else {})}
    fits_hypotheses = values.get("labels") and not (values.get("is_pair") or token_head)
    return head if fits_hypotheses and values.get("pooling") == "cls" else {**head, "hypothesis_template": None}


def with_labels(model: Checkpoint, values: Settings) -> Checkpoint:
    """An NLI model's head serves any labels."""
    return model.with_settings({"labels": values["labels"]}) if values.get("hypothesis_template") else model


def with_embedding(settings: ClassifierSettings, model: Checkpoint) -> ClassifierSettings:
    """Spells out what --pooling means for this model. With no pooling of its own, that is the mean."""
    if settings.pooling in ("cls", "mean"):
        return dataclasses.replace(settings, embedding_modes=("mean",), embedding_dense=())
    if not (own := _own_pooling(model)):
        return settings
    dense = tuple(map(tuple, own.get("dense", ())))
    return dataclasses.replace(settings, embedding_modes=tuple(own["pooling"]), embedding_dense=dense)


def _suits_bi_encoder(model: Checkpoint, settings: Settings, count: int) -> bool:
    if not settings.get("is_pair") or settings.get(reranking.RERANKS):
        return False
    enough = _PAIRS_FOR_CLASSES if settings.get("labels") else _PAIRS_FOR_SCORES
    return count < enough and sentence_models.is_embedding_model(model) and bool(_own_pooling(model))


def _own_pooling(model: Checkpoint) -> Settings:
    settings = sentence_models.stored_embedding(model)
    return settings if settings.get("pooling") and not settings.get("unsupported") else {}
