"""Lowers a model's precision, calibrated on the user's text, and measures on more of that text what it cost."""

import dataclasses
import itertools
import math
import time
from collections.abc import Iterator, Sequence
from typing import Any, cast

import numpy as np
import tensorflow as tf

from bert_tf import console
from bert_tf.files.bad_rows import BadRows
from bert_tf.inference import conversion, onednn
from bert_tf.modeling.tokens import TokenLayout
from bert_tf.pretraining.task import Pretrained
from bert_tf.tasks import agreement
from bert_tf.tasks.reader import Reader
from bert_tf.tasks.task import Run, Task
from bert_tf.text import sequences
from bert_tf.training.protocol import Tensors

# Of each part of the sample: at most so many examples, and no further batch after so many tokens.
_CALIBRATED, _COMPARED = (128, 16_000), (256, 32_000)
_BATCH_SIZE = 32
_FEWEST_TO_TRUST = 64
_LEAST_AGREEMENT = {"same answers": 0.9, "Spearman": 0.98, "mean cosine": 0.98}
_NOTHING = "O"  # The answer for a word in no entity or mention. Most words are, and would hide what changed.


@dataclasses.dataclass(frozen=True)
class Comparison:
    measure: str
    agreement: float
    examples: int
    speeds: tuple[float, float]  # Examples a second, in float32 and lowered.

    @property
    def usual_least(self) -> float:
        return _LEAST_AGREEMENT[self.measure]

    def __str__(self) -> str:
        return f"agreement with float32 of {self.agreement:.4f} ({self.measure}, {self.examples:,} examples)"


class Sample:
    """Examples from all over a file. A third are calibrated on, and the rest compared on."""

    def __init__(self, task: Task[Any], examples: Sequence[Any]):
        self._task = cast(Any, _Embedder(task) if isinstance(task, Pretrained) else task)
        step = math.ceil(len(examples) / (_CALIBRATED[0] + _COMPARED[0]))
        spread = list(itertools.islice(examples, 0, None, step))
        spread = [spread[index] for index in np.random.RandomState(0).permutation(len(spread))]
        third = math.ceil(len(spread) / 3)
        self._calibrated, self._compared = spread[:third], spread[third:] or spread
        if len(spread) < _FEWEST_TO_TRUST and self._task.examples_per_chunk > 1:
            console.warn(f"{len(spread)} examples say little of what a lower precision costs. Give a few hundred.")
        self._answers, self._speed = self._answer(_traced(self._task.network))

    @classmethod
    def read(cls, task: Task[Any], reader: Reader[Any]) -> "Sample":
        reader.model = settings = vars(task.settings)
        return cls(task, reader.read("predict", {**settings, **reader.settings(settings, None)}, BadRows())[""])

    def calibrate(self) -> None:
        for _ in self._batches(self._calibrated, _CALIBRATED[1], _traced(self._task.network)):
            pass

    def compare(self, run: Run | None = None) -> Comparison:
        """The network as it is now, or `run`, against the network as it was when the sample was made."""
        (lowered, speed), exact = self._answer(run or _traced(self._task.network)), self._answers
        if exact.dtype == object:
            telling = (exact != _NOTHING) | (lowered != _NOTHING)
            exact, lowered = exact[telling], lowered[telling]
        same = 1.0 if np.array_equal(exact, lowered) else agreement.between(exact, lowered)
        return Comparison(agreement.measure(exact), same, len(self._compared), (self._speed, speed))

    def _answer(self, run: Run) -> tuple[np.ndarray, float]:
        self._task.predict(self._compared[:1], run, labelled=False)  # Tracing is not timed.
        started = time.perf_counter()
        predictions = [each for batch in self._batches(self._compared, _COMPARED[1], run) for each in batch]
        self._compared = self._compared[: len(predictions)]
        return self._task.answers(self._compared, predictions), len(predictions) / (time.perf_counter() - started)

    def _batches(self, examples: Sequence[Any], most_tokens: int, run: Run) -> Iterator[Sequence[Any]]:
        size, tokens = min(_BATCH_SIZE, self._task.examples_per_chunk), 0

        def counted(features: Tensors) -> Tensors:
            nonlocal tokens
            tokens += int(np.sum(features["lengths"]))
            return run(features)

        for start in range(0, len(examples), size):
            if tokens < most_tokens:
                yield self._task.predict(examples[start : start + size], counted, labelled=False)


def lower(task: Task[Any], precision: str, sample: Sample | None) -> None:
    """Changes the task's network for good. With no sample, int8 is calibrated on made-up text."""
    if precision == "bf16":
        conversion.to_bfloat16(task.network.encoder)
    elif precision == "int8":
        conversion.to_int8(task.network.encoder, sample.calibrate if sample else lambda: _run_made_up_text(task))


def prepare(task: Task[Any], precision: str) -> None:
    """What comes before a sample is made."""
    if precision == "int8":
        onednn.require()
    conversion.to_float32(task.network.encoder)
    if precision == "fp32":
        conversion.settle_in_float32(task.network.encoder)


def lower_and_tell(task: Task[Any], precision: str, sample: Sample) -> None:
    """For answers that go to the user at once, who can judge them."""
    lower(task, precision, sample)
    comparison = sample.compare()
    if comparison.agreement >= comparison.usual_least:
        console.note(f"At {precision}, the model has an {comparison}.")
    else:
        console.warn(f"At {precision}, the model has a poor {comparison}. Check its answers, or use fp32.")


class _Embedder:
    """Judges a model with no trained head by its embeddings."""

    examples_per_chunk = _BATCH_SIZE

    def __init__(self, task: Pretrained):
        self._task = task

    def network(self, features: Tensors) -> Tensors:
        tokens = TokenLayout.of(features)
        states = tokens.by_sequence(self._task.network.encoder.encode(tokens))
        return {"embedding": self._task.embedding(states, tokens.mask())}

    def predict(self, examples: Sequence[Any], run: Run, labelled: bool) -> Sequence[np.ndarray]:
        texts, length = tf.constant([example.text for example in examples]), self._task.settings.max_seq_length
        return list(np.asarray(run(sequences.encode(self._task.tokenizer, texts, None, length))["embedding"]))

    def answers(self, examples: Sequence[Any], predictions: Sequence[np.ndarray]) -> np.ndarray:
        return np.stack(predictions)


def _traced(network: Run) -> Run:
    """Once, for features of any size."""
    traces: list[Run] = []

    def run(features: Tensors) -> Tensors:
        features = {name: tf.convert_to_tensor(values) for name, values in features.items()}
        if not traces:
            specs = {name: tf.TensorSpec([None] * each.shape.rank, each.dtype) for name, each in features.items()}
            traces.append(tf.function(network, input_signature=[specs], autograph=False))
        return traces[0](features)

    return run


def _run_made_up_text(task: Task[Any]) -> None:
    """Pairs of sentences of the vocabulary's words. Early entries are drawn more often, as they are in real text."""
    tokenizer, generator = task.tokenizer, np.random.RandomState(0)
    entries = (entry.decode().strip(" ▁") for entry in tokenizer.token_texts(tf.range(tokenizer.vocab_size)).numpy())
    words = [entry for entry in entries if entry.isalpha() and len(entry) > 1] or list(tokenizer.vocabulary)

    def sentence() -> str:
        places = (len(words) ** generator.random_sample(generator.randint(3, 40))).astype(int) - 1
        marks = generator.choice(["", ",", "."], len(places) - 1, p=[0.9, 0.07, 0.03])
        return " ".join(words[place] + mark for place, mark in zip(places, [*marks, "."], strict=True))

    run = _traced(lambda features: task.network.encoder.encode(TokenLayout.of(features)))
    for _ in range(_CALIBRATED[0] // _BATCH_SIZE):
        firsts, seconds = ([sentence() for _ in range(_BATCH_SIZE)] for _ in range(2))
        run(sequences.encode(tokenizer, firsts, seconds, min(128, task.config.max_length)))
