"""What classifiers and regressors share: a text or a pair goes in."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import tensorflow as tf

from bert_tf.files import atomic
from bert_tf.modeling.network import Network, SequenceClassifier
from bert_tf.tasks.class_task import ClassTask, Prediction, RowTask
from bert_tf.tasks.classification import heads, label_texts
from bert_tf.tasks.classification.examples import Example
from bert_tf.tasks.classification.settings import ClassifierSettings
from bert_tf.tasks.family import TaskFamily
from bert_tf.tasks.prediction_files import PredictionFiles
from bert_tf.tasks.signature import Signature
from bert_tf.tasks.task import TEXTS, Run
from bert_tf.text import long_texts, sequences
from bert_tf.training.protocol import Tensors
from bert_tf.weights.checkpoint import Checkpoint

_SAMPLE_TEXTS = ("The film was a delight.", "I enjoyed the movie.")
_HYPOTHESES_AT_ONCE = 128


class TextTask(RowTask[ClassifierSettings, Example]):
    streams = True

    def __init__(self, family: TaskFamily[Any], checkpoint: Checkpoint, settings: ClassifierSettings):
        super().__init__(family, checkpoint, settings)
        if self.settings.long_texts == "windows":
            self.examples_per_chunk = max(self.examples_per_chunk // self.settings.max_windows, 32)
        self._hypotheses = label_texts.of_model(settings) if settings.hypothesis_template else []
        if self._hypotheses:  # No batch is larger than a chunk.
            self.examples_per_chunk = max(_HYPOTHESES_AT_ONCE // len(self._hypotheses), 1)

    def build_network(self) -> Network:
        return heads.network(self.config, self.settings)

    @property
    def transformers_head(self) -> str | None:
        reads_first_token = isinstance(self.network, SequenceClassifier) and not self.config.causal
        return "ForSequenceClassification" if reads_first_token else None

    @property
    def linear_head(self) -> str | None:
        return None if self.settings.token_head or self._hypotheses else "classifier"

    def label_features(self) -> Tensors | None:
        if not self.settings.labels or self.settings.is_pair:
            return None
        return self._encode(tf.constant(label_texts.of_model(self.settings)), None)

    @property
    def main_metrics(self) -> Sequence[str]:
        return self.settings.metrics

    def inputs(self, examples: Sequence[Example]) -> dict[str, list[Any]]:
        return {name: [e.texts[place] for e in examples] for place, name in enumerate(self.shown(examples[0], 0))}

    def shown(self, example: Example, predicted: int) -> Mapping[str, str]:
        return dict(zip(("text_a", "text_b") if example.texts[1:] else ("text",), example.texts, strict=True))

    def encode(self, inputs: Tensors) -> Tensors:
        if self._hypotheses:
            return self._with_each_hypothesis(inputs["text"])
        if self.settings.is_bi_encoder:
            sides = tf.stack([inputs["text_a"], inputs["text_b"]], axis=1)
            return _in_groups(self._encode(tf.reshape(sides, [-1]), None), 2)
        return self._encode(inputs["text"] if "text" in inputs else inputs["text_a"], inputs.get("text_b"))

    def _with_each_hypothesis(self, texts: tf.Tensor) -> Tensors:
        hypotheses, count = tf.tile(tf.constant(self._hypotheses), [tf.size(texts)]), len(self._hypotheses)
        return _in_groups(self._encode(tf.repeat(texts, count), hypotheses), count)

    def _encode(self, first: tf.Tensor, second: tf.Tensor | None) -> Tensors:
        settings, texts = self.settings, (first, second)
        if settings.long_texts == "windows":
            return long_texts.in_windows(self.tokenizer, *texts, settings.max_seq_length, settings.max_windows)
        encode = long_texts.head_and_tail if settings.long_texts == "head_tail" else sequences.encode
        return encode(self.tokenizer, *texts, settings.max_seq_length)

    def tune(self, examples: Sequence[Example], predictions: Sequence[Prediction]) -> list[Prediction] | None:
        """Keeps the settings that suit these examples, if it has any to tune. Returns cross-fitted predictions."""
        return None

    def write_predictions(
        self, files: PredictionFiles, examples: Iterable[Example], predictions: Iterable[Prediction]
    ) -> None:
        if files.options.predictions_format or files.options.top_k:
            super().write_predictions(files, examples, predictions)
            return
        with atomic.atomic_file(files.path("test_results", "tsv")) as file:

            def copied() -> Iterator[Prediction]:
                for each in predictions:
                    file.write("\t".join(map(repr, each.values.tolist())) + "\n")
                    yield each

            super().write_predictions(files, examples, copied())

    def signatures(self, run: Run) -> dict[str, Signature]:
        labels, is_pair = self.settings.labels, self.settings.is_pair
        names = ("text_a", "text_b") if is_pair else ("text",)
        answer = tf.function(lambda texts: self.answer(run, texts), autograph=False)  # Traced once for all callers.

        def of_texts(keys: Sequence[str], outputs: Callable[[Tensors], dict[str, tf.Tensor]] = dict) -> Signature:
            example = {key: [text] for key, text in zip(keys, _SAMPLE_TEXTS, strict=False)}
            return Signature(lambda **texts: outputs(answer(texts)), dict.fromkeys(keys, TEXTS), example)

        def of_examples(inputs: tf.Tensor) -> dict[str, tf.Tensor]:
            outputs = answer(tf.io.parse_example(inputs, dict.fromkeys(names, tf.io.FixedLenFeature([], tf.string))))
            if labels is None:
                return {"outputs": outputs["score"]}
            return {"classes": outputs["class_names"], "scores": outputs["probabilities"]}

        sample = tf.train.Example()
        for name, text in zip(names, _SAMPLE_TEXTS, strict=False):
            sample.features.feature[name].bytes_list.value.append(text.encode())
        return {
            "serving_default": of_texts(names),
            # The one call that suits a model from elsewhere and the same model trained further on pairs.
            **({} if is_pair is False else {"text_pair": of_texts(("text_a", "text_b"))}),
            **({"top_k": of_texts(names, self.top_k)} if isinstance(self, ClassTask) else {}),
            "classify" if labels else "regress": Signature(
                of_examples, {"inputs": TEXTS}, {"inputs": [sample.SerializeToString()]}
            ),
            "token_ids": self.token_ids_signature(
                run, rank=3 if self._hypotheses or self.settings.is_bi_encoder else 2
            ),
        }


def _in_groups(features: Tensors, size: int) -> Tensors:
    """[batch * size, ...] to [batch, size, ...]."""
    grid = [tf.size(features["truncated"]) // size, size]
    grouped = {name: tf.reshape(v, [*grid, *tf.unstack(tf.shape(v))[1:]]) for name, v in features.items()}
    return {**grouped, "truncated": tf.reduce_any(grouped["truncated"], axis=1)}
