"""Chooses the texts that are most worth labelling: those that stand for many others of which the model is unsure."""

import dataclasses
import random
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from bert_tf import console
from bert_tf.data import drafts, holdout, reading
from bert_tf.data.records import is_column_number
from bert_tf.errors import UserError
from bert_tf.tasks.labelling.config import SelectionConfig
from bert_tf.tasks.labelling.protocol import Labelling
from bert_tf.training import coverage
from bert_tf.training.linear_probe import Head
from bert_tf.weights import sources
from bert_tf.workflows import default_models, labelling, planning, recipe, task_data, trained_models
from bert_tf.workflows.frozen_model import StateReader
from bert_tf.workflows.prediction import AnyFamily, Predictor
from bert_tf.workflows.result import Result
from bert_tf.workflows.workspace import Workspace

MOST_CANDIDATES, _CANDIDATES_PER_CHOICE = 20_000, 4  # The choice takes time as the square of their number.
_STAND_IN_LABELS = ("O", "B-entity")  # A task is built with some. These suit classifiers and taggers.


def select(config: SelectionConfig) -> Result:
    with console.muted():
        trained = sources.open_model(config.model) if config.model.is_given and not config.has_labels else None
    of_task = config.of_task("tagging" if trained and trained.task == "tagging" else "classifier")
    workspace, family = labelling.open_workspace(of_task, drafts.FILES)
    has_head = config.has_labels or bool(trained and family.can_answer_with(trained))
    if config.has_labels:
        start = labelling.from_labels(workspace, family, ["train", "predict"])
    else:
        start = (_from_model if has_head else _from_nothing)(workspace, family)
    work, task = start.labelling, start.labelling.task
    project = _project(config, start, has_head)
    ids, candidates = _candidates(start, config)

    with workspace.in_use():
        if config.has_labels:
            frozen = start.frozen(workspace)
            frozen.restore()
            firsts = np.flatnonzero(np.diff(frozen.rows_of_states, prepend=-1))
            reader, labelled = frozen.reader, np.add.reduceat(frozen.states.vectors, firsts)
        else:
            reader, labelled = StateReader(task, workspace), None
        vectors, doubts = _read(work, reader, candidates)
        if not workspace.devices.is_chief:
            return Result(config.output_dir)
        rows = coverage.choose(vectors, doubts if has_head else None, labelled, config.count, config.seed)
        chosen = [candidates[row] for row in rows]
        predictor = Predictor([task], workspace.devices, config.hardware.eval_batch_size)
        labels = work.drafts(chosen, predictor.predict(chosen, None)) if has_head else [None] * len(chosen)

        start.data.left_out.report(workspace.folder.join(labelling.SKIPPED_ROWS))
        items = map(drafts.Item, (ids[row] for row in rows), map(work.texts, chosen), labels)
        drafts.write(workspace.folder.path, project, list(items))
        console.result(f"Chose {len(rows):,} of {len(candidates):,} texts{', with draft labels' if has_head else ''}.")
        return Result(config.output_dir, files=workspace.folder.written)


def _from_model(workspace: Workspace, family: AnyFamily) -> labelling.Start:
    config = recipe.config_of(workspace)
    model = trained_models.initial_model(config, workspace, family, ["predict"])
    data = task_data.read(workspace, family, config.make_reader(), ["predict"], model)
    _, data = task_data.settle(workspace, family, model, data)
    task = trained_models.load(workspace, family, model, data.settings)
    return labelling.Start(data, model, labelling.of_task(task, model))


def _from_nothing(workspace: Workspace, family: AnyFamily) -> labelling.Start:
    """Only the texts' embeddings are used, so even for tags the default is an embedding model."""
    labelling.choose_pooling(workspace)
    config = recipe.config_of(workspace)
    settings = {"labels": _STAND_IN_LABELS}
    given = config.resolve(family.settings_class)
    data = reading.read(config.make_reader(), ["predict"], settings, given, config.skip_bad_rows)
    if not config.model.is_given:
        texts = (labelling.texts_of(family, example)[0] for example in data.predict_sets[0].examples)
        config = workspace.record([default_models.suited("classification", texts)])
    model = trained_models.initial_model(config, workspace, family, ["train"])
    recipe.for_reading(workspace, family, model, data)
    data = dataclasses.replace(data, settings={**workspace.config.resolve(family.settings_class), **data.settings})
    task, model, _ = planning.initial_task(workspace, family, model, data)
    return labelling.Start(data, model, labelling.of_task(task, model))


def _project(config: SelectionConfig, start: labelling.Start, has_head: bool) -> drafts.Project:
    def names(columns: Iterable[str | None]) -> list[str]:
        return [name for name in columns if name and not is_column_number(name)]

    project = start.labelling.project
    return dataclasses.replace(
        project,
        labels=project.labels if has_head else start.data.reader.label_names,
        text_columns=names([*config.table.text_columns, config.word_column]),
        label_column=next(iter(names([config.table.label_column])), project.label_column),
    )


def _candidates(start: labelling.Start, config: SelectionConfig) -> tuple[list[str], list[Any]]:
    """The texts that are new, each once, with their ids. Of very many, a random sample."""
    work, pool = start.labelling, start.data.predict_sets[0].examples

    def key(example: Any) -> bytes:
        return holdout.digest(" | ".join(work.texts(example)))

    known, firsts = set(map(key, start.data.train or ())), dict[bytes, int]()
    for position, example in enumerate(pool):
        if all(map(str.strip, work.texts(example))) and (digest := key(example)) not in known:
            firsts.setdefault(digest, position)
    if not firsts:
        raise UserError("Each text of --predict_file is empty, or is in --train_file already. Give new texts.")
    if len(firsts) < len(pool):
        console.note(f"{len(pool) - len(firsts):,} of the {len(pool):,} texts are empty, repeated or labelled already.")
    if len(firsts) < config.count:
        console.warn(f"--count={config.count} is more than the {len(firsts):,} new texts, so all of those are chosen.")
    most = max(MOST_CANDIDATES, _CANDIDATES_PER_CHOICE * config.count)
    if len(firsts) > most:
        console.note(f"The choice is among a random {most:,} of the {len(firsts):,} new texts.")
    # Each round has more labels, and so draws another sample.
    draw = random.Random(f"{config.seed} {len(known)}")
    kept = set(draw.sample(list(firsts.values()), min(most, len(firsts))))
    placed = [(position, example) for position, example in enumerate(pool) if position in kept]
    return [work.id_of(example, position) for position, example in placed], [example for _, example in placed]


def _read(work: Labelling[Any], reader: StateReader, examples: Sequence[Any]) -> tuple[np.ndarray, np.ndarray]:
    """Each example's states, summed, and the greatest doubt about any of them."""
    task, inputs = work.task, list(map(work.as_input, examples))
    with console.muted():  # What it says is about training.
        chunks = list(task.training_features(inputs))
    table = planning.table_of(task, chunks, "Unlabelled set")
    head = Head.of(getattr(task.network, task.linear_head))
    owners = np.repeat(np.arange(len(inputs)), work.unit_counts(inputs))
    vectors, doubts = np.zeros((len(inputs), len(head.kernel)), np.float32), np.zeros(len(inputs))
    for part in reader.chunks(table, np.arange(len(table))):
        own, owners = np.split(owners, [len(part["vectors"])])
        np.add.at(vectors, own, part["vectors"])
        np.maximum.at(doubts, own, work.doubts(head.logits(part["vectors"])))
    return vectors, doubts
