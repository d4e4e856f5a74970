"""A run's examples, and the task's settings that the user, the data, the model and the recipe give."""

import dataclasses
from collections.abc import Sequence
from typing import Any

from bert_tf.config.runs import FineTuningConfig
from bert_tf.data import reading
from bert_tf.data.dataset import Dataset
from bert_tf.data.reader import Reader
from bert_tf.weights.checkpoint import Checkpoint
from bert_tf.workflows import distillation, recipe
from bert_tf.workflows.prediction import AnyFamily
from bert_tf.workflows.workspace import Workspace


def read(
    workspace: Workspace,
    family: AnyFamily,
    reader: Reader[Any],
    stages: Sequence[str],
    model: Checkpoint,
    teacher: distillation.Teacher | None = None,
) -> Dataset:
    """The examples, and the task's settings: the user's, else the data's, else the model's."""
    config, trains = recipe.config_of(workspace), "train" in stages
    stored = family.stored_settings(model) if family.can_answer_with(model) else {}
    names = {field.name for field in dataclasses.fields(family.settings_class)}
    forgotten = family.tuned_settings if trains else ()
    stored = {name: value for name, value in stored.items() if name in names and name not in forgotten}
    given = config.resolve(family.settings_class)

    newer: list[str] = []  # A stopped run from before a setting existed goes on without it.
    resumed = workspace.resumed_identity() if trains else None
    if resumed and resumed.get("task") == family.name:
        newer = [name for name in family.shaping_settings if f"--{name}" not in resumed]
        if "--keep_labels" not in resumed:
            reader = reader.without_kept_labels()

    if teacher:
        return distillation.read(teacher, reader, stages, stored, given, config.skip_bad_rows)
    return reading.read(reader, stages, stored, given, config.skip_bad_rows, without=newer)


def settle(
    workspace: Workspace, family: AnyFamily, model: Checkpoint, data: Dataset
) -> tuple[FineTuningConfig, Dataset]:
    """The config with what the recipe chooses, and the data with that and the settings that follow from it."""
    config = recipe.for_reading(workspace, family, model, data)
    settings = {**config.resolve(family.settings_class), **data.settings}
    return config, dataclasses.replace(data, settings={**settings, **family.implied_settings(settings, config)})
