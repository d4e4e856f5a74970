"""--recipe=auto: the length, the batch, the rate and the steps, from the model's size and the data's.

The rules come from `tools/benchmark.sh defaults`. Each scales the command's own default, which suits bert-base.
"""

import dataclasses
import math
from collections.abc import Iterator

import numpy as np

from bert_tf.config.options import Choice
from bert_tf.config.runs import FineTuningConfig
from bert_tf.data.dataset import Dataset
from bert_tf.modeling.config import EncoderConfig
from bert_tf.tasks.classification.settings import ClassifierSettings
from bert_tf.training.feature_table import FeatureTable
from bert_tf.weights import sentence_models
from bert_tf.weights.checkpoint import Checkpoint
from bert_tf.workflows.prediction import AnyFamily, AnyTask
from bert_tf.workflows.workspace import Workspace

_TEXTS_MEASURED, _CHARACTERS_PER_TOKEN = 1000, 10
_USUAL_LENGTH = 512
_TOKENS_PER_STEP = 8192
_LEAST_BATCH = 4
_FEW_CLASSES = 3
_PASSES_FOR_A_RANKER = 2
_BASE_SIZE = 12 * 768  # bert-base's layers times its width.
_STEPS_PER_ROOT_OF_INPUTS, _LEAST_STEPS = 3.5, 50


def choose(workspace: Workspace) -> FineTuningConfig:
    """The config, with its recipe named."""
    config = config_of(workspace)
    resumed = workspace.resumed_identity()
    began_before_recipes = resumed is not None and "choices" not in resumed
    if config.recipe is None:
        name = "paper" if began_before_recipes or config.follows_paper else "auto"
        workspace.config = config = dataclasses.replace(config, recipe=name)
    return config


def for_reading(workspace: Workspace, family: AnyFamily, model: Checkpoint, data: Dataset) -> FineTuningConfig:
    """The config, with the choices that decide how the texts are encoded and which head reads them."""
    if config_of(workspace).recipe != "auto" or not family.cuts_texts:
        return config_of(workspace)
    lengths, settings = _lengths(model, data), dict(data.settings)
    if "max_seq_length" not in settings:
        choice = _length(int(lengths.max(initial=1)), model.config.max_length)
        settings["max_seq_length"] = workspace.record([choice]).max_seq_length
    count = len(data.train or ()) + len(data.unlabelled)
    return workspace.record(family.choices(model, settings, lengths, count) if count else ())


def for_training(
    workspace: Workspace, task: AnyTask, model: Checkpoint, data: Dataset, table: FeatureTable
) -> FineTuningConfig:
    """The config, with its hyperparameters chosen."""
    if (config := config_of(workspace)).recipe != "auto":
        return config
    parts = workspace.devices.replicas * config.hardware.gradient_accumulation_steps
    config = workspace.record([_batch(config.hparams.train_batch_size, table, parts)])
    return workspace.record(_pace(config, task, model, data, len(table)))


def smallness_of(encoder: EncoderConfig) -> float:
    """1 for bert-base, 4 for MiniLM and 36 for BERT-Tiny."""
    return _BASE_SIZE / (encoder.num_layers * encoder.hidden_size)


def ranks_already(model: Checkpoint, task: AnyTask, data: Dataset) -> bool:
    """Whether it is an embedding model or a reranker that is trained further as one."""
    return next(data.reader.queries(data.train or ()), None) is not None and _does_task_already(model, task)


def config_of(workspace: Workspace) -> FineTuningConfig:
    assert isinstance(workspace.config, FineTuningConfig)
    return workspace.config


def _lengths(model: Checkpoint, data: Dataset) -> np.ndarray:
    """In tokens, of an even sample of the training texts, if there are any."""
    if not (examples := data.train or data.unlabelled):
        return np.zeros(0)
    sample = data.reader.summaries(examples[:: math.ceil(len(examples) / _TEXTS_MEASURED)])
    texts = [each.text[: _CHARACTERS_PER_TOKEN * model.config.max_length] for each in sample]
    return model.require_tokenizer().tokenize(texts).row_lengths().numpy() + 2


def _length(longest: int, limit: int) -> Choice:
    length = max(_USUAL_LENGTH, 2 ** math.ceil(math.log2(longest)))
    if length >= limit:
        return Choice("max_seq_length", limit, "It is the model's limit, and shorter texts are not padded to it.")
    return Choice("max_seq_length", length, "No training text seems longer, and attention's cost grows as its square.")


def _batch(usual: int, table: FeatureTable, parts: int) -> Choice:
    tokens = table.lengths.sum() / len(table)
    size = min(usual, max(2 ** int(math.log2(max(_TOKENS_PER_STEP / tokens, 1))), _LEAST_BATCH))
    return Choice("train_batch_size", max(size, parts), f"An input has {tokens:,.0f} tokens on average.")


def _pace(config: FineTuningConfig, task: AnyTask, model: Checkpoint, data: Dataset, rows: int) -> Iterator[Choice]:
    hparams, encoder = config.hparams, model.config
    smallness = smallness_of(encoder)
    if not (config.sweep_learning_rates or "learning_rate" in data.settings):
        rate = hparams.learning_rate * smallness**0.7
        reason = f"The model has {encoder.num_layers} layers of width {encoder.hidden_size}, and smaller takes higher."
        if _does_task_already(model, task) or _compares_own_embeddings(model, task):
            rate, reason = rate / 3, f"{reason} It does this task already, so it gets a third."
        elif task.per_token and sentence_models.is_embedding_model(model):
            rate, reason = rate * 2, f"{reason} It was trained on whole texts, so for single tokens it gets double."
        yield Choice("learning_rate", float(f"{rate:.1e}"), reason)
    if "num_train_epochs" in config.given:
        return
    if ranks_already(model, task, data) and not config.distillation.is_on:
        steps = math.ceil(_PASSES_FOR_A_RANKER * rows / hparams.train_batch_size)
        yield Choice("num_train_steps", steps, f"That is {_PASSES_FOR_A_RANKER} passes, as the model ranks already.")
    else:
        per_epoch = rows / hparams.train_batch_size
        least = _STEPS_PER_ROOT_OF_INPUTS * math.sqrt(rows) * smallness**0.35
        if _overfits_soon(task) and not config.distillation.is_on:
            least /= 3
        steps = math.ceil(max(hparams.num_train_epochs * per_epoch, least, _LEAST_STEPS))
        reason = f"That is {steps / per_epoch:.1f} passes: few inputs, a small model and many classes each take more."
        yield Choice("num_train_steps", steps, reason)


def _overfits_soon(task: AnyTask) -> bool:
    """With a fitted head, a score, one of a few classes or a yes or no to each label is soon learnt by heart."""
    if not task.linear_head or "labels" in task.per_token:
        return False
    head = task.label_head
    return not (head and head.is_exclusive and len(task.settings.labels) > _FEW_CLASSES)


def _compares_own_embeddings(model: Checkpoint, task: AnyTask) -> bool:
    is_bi_encoder = isinstance(task.settings, ClassifierSettings) and task.settings.is_bi_encoder
    return is_bi_encoder and sentence_models.is_embedding_model(model)


def _does_task_already(model: Checkpoint, task: AnyTask) -> bool:
    is_trained = task.family.needs_head or sentence_models.is_embedding_model(model)
    return is_trained and task.family.can_keep_head(model, task.settings)
