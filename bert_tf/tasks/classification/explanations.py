"""Why a classifier or a regressor answers as it does. The model is only asked, so any head or precision will do."""

import functools
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from bert_tf.batches import in_batches
from bert_tf.tasks.class_task import Prediction
from bert_tf.tasks.classification import occlusion
from bert_tf.tasks.classification.examples import Example
from bert_tf.tasks.classification.occlusion import Occlusion, Texts, Words
from bert_tf.tasks.classification.text_task import TextTask
from bert_tf.tasks.tagging import words
from bert_tf.tasks.task import Run
from bert_tf.text import long_texts
from bert_tf.training.protocol import Tensors

Explanation = dict[str, Any]  # Of JSON values, as in explanations.jsonl.

_CHARACTERS_AT_ONCE = 1 << 16
_INNER_APOSTROPHE = re.compile(r"(?<=\w)['\u2019](?=\w)")


def logits_of(task: TextTask, run: Run, texts: Tensors) -> dict[str, tf.Tensor]:
    """Graph code. Probabilities will not do, as those of a sure model are 0 and 1 whichever word goes."""
    features = task.encode(texts)
    return {"logits": run(features)["logits"], "truncated": features["truncated"]}


class Explainer:
    def __init__(self, task: TextTask, read: Run, rows_at_once: int):
        """`read` is `logits_of` for this task."""
        self._task, self._read, self._rows_at_once, self._labels = task, read, rows_at_once, task.settings.labels
        self._has_one_label = bool(task.label_head and task.label_head.is_exclusive)

    def explain(self, inputs: Sequence[Texts], labels: Sequence[str | None] | None = None) -> list[Explanation]:
        """Of the model's own answer, except where `labels` names a label for the input."""
        asked = zip(inputs, labels or [None] * len(inputs), strict=True)
        batches = in_batches(asked, lambda each: _size(each[0]), _CHARACTERS_AT_ONCE)
        return [each for batch in batches for each in self._explain(*zip(*batch, strict=True))]

    def costs(self, inputs: Sequence[Texts]) -> Iterator[int]:
        """About how many characters the network reads to explain each."""
        for texts, sides in zip(inputs, _split(inputs), strict=True):
            passes = 1 + min(sum(len(side.starts) for side in sides), occlusion.WORDS_WEIGHED_SINGLY)
            yield passes * self.cost_of_predicting(texts)

    def cost_of_predicting(self, texts: Texts) -> int:
        settings = self._task.settings
        return _size(texts) * (len(settings.labels or ()) if settings.hypothesis_template else 1)

    def wrongest_label(self, label: Any, prediction: Prediction) -> str | None:
        """Of a mistake with several labels, the one that is most surely given or left out in error."""
        if self._has_one_label or not self._labels:
            return None
        is_true = np.isin(self._labels, label)
        is_wrong = is_true != self._task.answers((), [prediction])[0]
        return self._labels[(is_wrong + np.abs(is_true - prediction.values)).argmax()]

    def _explain(self, inputs: Sequence[Texts], labels: Sequence[str | None]) -> Iterator[Explanation]:
        logits, truncated = map(np.array, zip(*self._outputs(inputs), strict=True))
        decoded = self._task.decode(tf.constant(logits), {})
        values = logits if "score" in decoded else decoded["probabilities"].numpy()
        answers = list(map(Prediction, values, truncated.tolist()))
        places = list(map(self._places, answers, labels))
        split = [
            self._as_read(sides) if is_cut else sides for sides, is_cut in zip(_split(inputs), truncated, strict=True)
        ]
        found = list(map(Occlusion, split, (functools.partial(self._measure, each) for each in places), logits))
        occlusion.weigh(found, lambda variants: (row for row, _ in self._outputs(variants)))
        return map(self._record, split, answers, places, (each.weights for each in found))

    def _outputs(self, inputs: Iterable[Texts]) -> Iterator[tuple[np.ndarray, bool]]:
        """Each one's logits, and whether it was cut."""
        for batch in in_batches(inputs, lambda _: 1, self._rows_at_once):
            columns = self._task.inputs([Example("", texts, None) for texts in batch])
            outputs = self._read({name: tf.constant(texts) for name, texts in columns.items()})
            yield from zip(outputs["logits"].numpy(), outputs["truncated"].numpy(), strict=True)

    def _places(self, answer: Prediction, label: str | None) -> list[int]:
        """Of the outputs to explain: the likeliest label, and then any others that are given."""
        if label is not None and self._labels:
            return [self._labels.index(label)]
        best, *others = np.argsort(-answer.values, kind="stable").tolist()
        if self._has_one_label or not others:
            return [best]
        is_given = self._task.answers((), [answer])[0]
        return [best, *(place for place in others if is_given[place])]

    def _measure(self, places: Sequence[int], logits: np.ndarray) -> np.ndarray:
        """Log-odds, or a score. Only a softmax's logits are not that already."""
        logits = logits.astype(float)
        if not self._has_one_label:
            return logits[:, places]
        return logits[:, places] - np.logaddexp.reduce(np.delete(logits, places, axis=1), axis=1, keepdims=True)

    def _as_read(self, sides: Sequence[Words]) -> list[Words]:
        settings, tokenizer = self._task.settings, self._task.tokenizer
        texts = [side.text for side in sides]
        sequences = [[text] for text in texts] if settings.is_bi_encoder else [texts]
        limits = settings.long_texts, settings.max_seq_length, settings.max_windows
        cuts = [cut for each in sequences for cut in long_texts.unread(tokenizer, each, *limits)]
        return [
            side._replace(is_read=(side.starts < start) | (side.ends > end))
            for side, (start, end) in zip(sides, cuts, strict=True)
        ]

    def _record(
        self, sides: Sequence[Words], answer: Prediction, places: Sequence[int], weights: np.ndarray
    ) -> Explanation:
        def explained(place: int, column: np.ndarray) -> Explanation:
            value = answer.values[place].item()
            output = {"label": self._labels[place], "confidence": value} if self._labels else {"score": value}
            return {**output, "weights": [float(f"{weight:.4g}") for weight in column.tolist()]}

        first, *others = map(explained, places, weights.T)
        spans = [
            (segment, start, end)
            for segment, side in enumerate(sides)
            for start, end in zip(side.starts.tolist(), side.ends.tolist(), strict=True)
        ]
        return {
            **({"text_a": sides[0].text, "text_b": sides[1].text} if sides[1:] else {"text": sides[0].text}),
            "words": [sides[segment].text[start:end] for segment, start, end in spans],
            "starts": [start for _, start, _ in spans],
            "ends": [end for _, _, end in spans],
            **({"segments": [segment for segment, _, _ in spans]} if sides[1:] else {}),
            **first,
            **({} if self._has_one_label or not self._labels else {"other_labels": others}),
            "truncated": answer.truncated,
        }


def _size(texts: Texts) -> int:
    return sum(1 + len(text) for text in texts)


def _split(inputs: Sequence[Texts]) -> list[list[Words]]:
    texts = [text for each in inputs for text in each]
    found = map(_with_contractions, texts, words.split(tf.constant(texts)).by_text())
    return [[next(found) for _ in each] for each in inputs]


def _with_contractions(text: str, edges: tuple[np.ndarray, np.ndarray]) -> Words:
    """A tagger's words, but "don't" is one: each of its three parts would get the weight of the whole."""
    beside = [edge for match in _INNER_APOSTROPHE.finditer(text) for edge in match.span()]
    seams = np.intersect1d(beside, np.intersect1d(*edges))
    starts, ends = (each[~np.isin(each, seams)] for each in edges)
    return Words(text, starts, ends, np.ones(len(starts), bool))
