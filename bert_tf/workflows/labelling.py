"""What find_label_errors and select_examples share: the start of a run, up to the frozen model."""

import dataclasses
from collections.abc import Collection, Sequence
from typing import Any

from bert_tf.config.options import Choice
from bert_tf.data.dataset import Dataset
from bert_tf.data.reader import Settings
from bert_tf.errors import UserError
from bert_tf.tasks.classification.config import ClassifierConfig
from bert_tf.tasks.classification.settings import ClassifierSettings
from bert_tf.tasks.labelling import classes, tags
from bert_tf.tasks.labelling.protocol import Labelling
from bert_tf.weights import sentence_models
from bert_tf.weights.checkpoint import Checkpoint
from bert_tf.workflows import default_models, planning, recipe, registry, task_data, trained_models
from bert_tf.workflows.frozen_model import FrozenModel
from bert_tf.workflows.prediction import AnyFamily, AnyTask
from bert_tf.workflows.workspace import Workspace

SKIPPED_ROWS = "skipped_rows.tsv"


@dataclasses.dataclass(frozen=True)
class Start:
    """The data, and the task with the initial model's weights."""

    data: Dataset
    model: Checkpoint
    labelling: Labelling[Any]

    def frozen(self, workspace: Workspace) -> FrozenModel:
        task = self.labelling.task
        table = planning.table_of(task, planning.features(task, self.data), "Labelled set")
        return FrozenModel(task, self.model, table, workspace)


def open_workspace(config: Any, names: Collection[str]) -> tuple[Workspace, AnyFamily]:
    """`config` is the task's own, and `names` are the files to come."""
    workspace = Workspace(config)
    if any(map(workspace.folder.owns, ("run.json", "eval_results.txt", "predictions.tsv", "predictions.jsonl"))):
        raise UserError(f"{config.output_dir} holds a run, whose files would be replaced. Choose another --output_dir.")
    workspace.check_names([*names, SKIPPED_ROWS])
    return workspace, next(each for each in registry.FAMILIES.values() if each.config_class is type(config))


def from_labels(workspace: Workspace, family: AnyFamily, stages: Sequence[str]) -> Start:
    reader = recipe.config_of(workspace).make_reader()
    config = default_models.choose(workspace, family, reader, stages)
    model = trained_models.initial_model(config, workspace, family, stages)
    data = task_data.read(workspace, family, reader, stages, model)
    if not (family.can_answer_with(model) and "pooling" in family.stored_settings(model)):
        compares_embeddings = sentence_models.is_embedding_model(model) and bool(data.settings.get("is_pair"))
        data = dataclasses.replace(data, settings={**data.settings, **choose_pooling(workspace, compares_embeddings)})
    _, data = task_data.settle(workspace, family, model, data)
    task, model, _ = planning.initial_task(workspace, family, model, data)
    return Start(data, model, of_task(task, model))


def choose_pooling(workspace: Workspace, compares_embeddings: bool = False) -> Settings:
    """Returns the settings, which are the user's where given."""
    if not isinstance(workspace.config, ClassifierConfig):
        return {}
    choices = [
        Choice("long_texts", "windows", "A longer text is then read whole."),
        Choice("pooling", "bi_encoder" if compares_embeddings else "own", "Each text is judged by its embedding."),
    ]
    settings = workspace.record(choices).resolve(ClassifierSettings)
    return {choice.flag: settings[choice.flag] for choice in choices}


def texts_of(family: AnyFamily, example: Any) -> tuple[str, ...]:
    """For use before there is a task."""
    return (tags.Tags if family.name == "tagging" else classes.OneClass).texts(example)


def of_task(task: AnyTask, model: Checkpoint) -> Labelling[Any]:
    if not task.linear_head:
        raise UserError(
            f"The head of {model.source} is more than one layer, so it cannot be fitted on frozen states. Name the "
            "model that it was trained from as --init_checkpoint, or leave that out."
        )
    return tags.Tags(task) if "labels" in task.per_token else classes.of_task(task)
