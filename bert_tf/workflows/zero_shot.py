"""A classifier from its labels' names alone, out of an embedding model or an NLI model."""

import dataclasses
import hashlib
import json
from collections.abc import Collection, Iterable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from bert_tf import console
from bert_tf.data import reading
from bert_tf.data.dataset import Dataset
from bert_tf.data.labels import LabelSet, listed
from bert_tf.data.reader import Reader, Settings
from bert_tf.errors import UserError
from bert_tf.tasks.classification import label_texts
from bert_tf.tasks.classification.config import ClassifierConfig
from bert_tf.tasks.classification.reader import TableReader
from bert_tf.tasks.classification.settings import HYPOTHESIS_TEMPLATE
from bert_tf.tasks.classification.text_task import TextTask
from bert_tf.training.linear_probe import Head
from bert_tf.weights import sentence_models, sources
from bert_tf.weights.checkpoint import Checkpoint
from bert_tf.workflows import calibration, default_models, frozen_model, outputs, run_folder
from bert_tf.workflows.prediction import AnyFamily, Outcome, Predictor
from bert_tf.workflows.result import Result
from bert_tf.workflows.workspace import Workspace

_LABELS = "list of labels"  # In the identity of a run from names, and of no other.
_SUITABLE = (
    "an embedding model, such as sentence-transformers/all-MiniLM-L6-v2, or an NLI model, such as "
    "cross-encoder/nli-MiniLM2-L6-H768"
)
# The logit of a text that is the name itself, over that of an unrelated one. See docs/about/results.md.
_SHARPNESS = 15.0
# They show what cosine a model gives to texts that have nothing in common: 0.08 in MiniLM, but 0.73 in E5.
_UNRELATED = (
    *("The train leaves at noon.", "She planted tomatoes in May.", "Interest rates rose again."),
    *("How do I reset my password?", "football", "chemistry", "wedding", "volcano"),
)


def is_meant(workspace: Workspace, reader: Reader[Any], stages: Collection[str]) -> bool:
    """With no training data, --label_names may also name the labels of a trained model, or of its data."""
    config = workspace.config
    if not (isinstance(config, ClassifierConfig) and config.may_be_zero_shot):
        return False
    if config.no_examples.asking_flag or not stages:
        return True
    with console.muted():
        model = _trained_model(workspace, config)
    return model is None or not _are_its_labels(model, reader.label_names, workspace, stages)


def run(workspace: Workspace, family: AnyFamily, reader: Reader[Any], stages: Collection[str]) -> Result:
    config = workspace.config
    assert isinstance(config, ClassifierConfig) and isinstance(reader, TableReader)
    if config.precision != "fp32":
        raise UserError("--precision is for a finished model. Make the classifier first, in a command without it.")
    workspace.folder.refuse_own_model(config.model)
    labels = label_texts.read(reader.label_names, config.no_examples.label_descriptions, config.data.encoding)
    given = config.resolve(family.settings_class)
    data = reading.read(reader, stages, reader.settings_of_names(list(labels)), given, config.skip_bad_rows)
    files = outputs.destinations(config, data)
    names = run_folder.names_of_fine_tuning(config, family, stages, data)
    workspace.check_names([*names, "run.json", *run_folder.names_of_model(config)])

    if not config.model.is_given:
        config = workspace.record([default_models.suited(family.name, _texts(data, labels))])
    source = workspace.open_model(training=True)
    descriptions = [pair for pair in labels.items() if pair[1]]
    settings = {**_head_settings(source, given), "descriptions": descriptions, **data.settings}
    data = dataclasses.replace(data, settings={**settings, **family.implied_settings(settings, config)})
    task = _classifier(workspace, family, source, data.settings)

    with workspace.in_use():
        digest = hashlib.sha256(json.dumps(labels).encode()).hexdigest()[:16]
        of_head = task.settings, ["hypothesis_template", "long_texts"]
        workspace.claim(task, source, config.hparams, {_LABELS: digest}, of_head)
        source.release()
        predictor = Predictor([task], workspace.devices, config.hardware.eval_batch_size)
        outcome = Outcome(predictor, 0, predictor.evaluate(data.eval_sets) if data.eval_sets else None)
        return outputs.write(config, workspace, data, calibration.calibrate(outcome, data, config.confidence), files)


# What the names are meant for.


def _trained_model(workspace: Workspace, config: ClassifierConfig) -> Checkpoint | None:
    """The one that would answer if no names were given. A run from names is repeated by its own command."""
    run = workspace.folder.identity_of_work()
    if run and not (_LABELS in run and (config.overwrite or config.model.is_given or run["choices"])):
        return workspace.folder.model_to_use(config.model, config.overwrite)[0]
    return sources.open_model(config.model) if config.model.is_given else None


def _are_its_labels(model: Checkpoint, names: Sequence[str], workspace: Workspace, stages: Collection[str]) -> bool:
    """Refuses names that can be neither its labels nor those of a new classifier, or that can be both."""
    config, labels = workspace.config, model.settings.get("labels") or ()
    known = list(filter(None, map(LabelSet(labels).match, names)))
    if _is_nli(model):
        fit = len(known) == len(names) or _entailment(known) is not None  # "neutral" is also a sentiment.
    else:
        are_numbers = bool(labels) and list(labels) == list(map(str, range(len(labels))))
        fit = are_numbers or len(known) == len(names) or (bool(known) and "eval" in stages)  # Data may have more.
    if model.source != workspace.folder.model:
        return fit and model.task == "classification"
    if fit and config.overwrite and (not config.model.is_given or _is_suitable(sources.open_model(config.model))):
        raise UserError(
            f"--label_names may name the labels of the trained model in {config.output_dir}, or those of a new one. "
            "Pass --nozero_shot to use that model, or --zero_shot to replace it with a classifier from the names alone."
        )
    return fit


def _entailment(labels: Sequence[str]) -> int | None:
    return next((place for place, label in enumerate(labels) if label.lower().startswith("entail")), None)


def _is_nli(model: Checkpoint) -> bool:
    has_usual_head = model.settings.get("pooling", "cls") == "cls" and not model.settings.get("token_head")
    is_of_pairs = model.task == "classification" and model.settings.get("is_pair") and has_usual_head
    return bool(is_of_pairs) and _entailment(model.settings.get("labels") or ()) is not None


def _is_suitable(model: Checkpoint) -> bool:
    return sentence_models.is_embedding_model(model) or _is_nli(model)


# The new classifier.


def _texts(data: Dataset, labels: Settings) -> Iterable[str]:
    """Those that tell the language. One name alone is too short to."""
    if sets := [each for each in (*data.eval_sets, *data.predict_sets) if each.examples]:
        return (example.texts[0] for each in sets for example in each.examples)
    return [", ".join(description or name.replace("_", " ") for name, description in labels.items())]


def _head_settings(source: Checkpoint, given: Settings) -> Settings:
    if not _is_suitable(source):
        labels = source.settings.get("labels")
        kind = f"is a classifier already, of {listed(labels)}" if labels else "cannot tell what a label's name means"
        remedy = "To use it as it is, give --eval_file or --predict_file, and no other names"
        raise UserError(
            f"{source.source} {kind}. For a classifier from names alone, --init_checkpoint must be {_SUITABLE}. "
            f"{remedy if labels else 'To train this one, give --train_file'}."
        )
    if _is_nli(source):
        kind, own = "an NLI model", source.settings
        settings = {"pooling": "cls", "hypothesis_template": HYPOTHESIS_TEMPLATE}
    else:
        kind, own = "an embedding model", sentence_models.embedding_settings(source)
        settings = {"pooling": "own", "long_texts": "windows"}
    if given.get("pooling", settings["pooling"]) != settings["pooling"]:
        raise UserError(f"{source.source} is {kind}, whose pooling only training can change. Leave --pooling out.")
    if "hypothesis_template" in given.keys() - settings.keys():
        raise UserError(f"--hypothesis_template is for an NLI model, and {source.source} is {kind}. Leave it out.")
    return {**settings, "token_head": False, "max_seq_length": own.get("max_seq_length", source.config.max_length)}


def _classifier(workspace: Workspace, family: AnyFamily, source: Checkpoint, settings: Settings) -> TextTask:
    task = workspace.build(family, source, settings, workspace.config.hparams.seed)
    assert isinstance(task, TextTask)
    source.load_into(task.network, training=True, fresh={"classifier"})
    _require_different_tokens(task)
    head = _of_entailment(task, source) if task.settings.hypothesis_template else _of_embeddings(task, workspace)
    for weight, values in zip(task.network.classifier.weights, head, strict=True):
        weight.assign(np.float32(values))
    console.note(
        f"With no training data, {source.source} becomes a classifier of {len(settings['labels']):,} labels from "
        f"these texts alone: {listed(label_texts.of_model(task.settings), 5)}."
    )
    return task


def _require_different_tokens(task: TextTask) -> None:
    first: dict[tuple[int, ...], str] = {}
    tokens = task.tokenizer.tokenize(label_texts.of_model(task.settings)).to_list()
    for label, ids in zip(task.settings.labels or (), tokens, strict=True):
        if (other := first.setdefault(tuple(ids), label)) != label:
            raise UserError(
                f"The model reads the labels {listed([other, label])} as the same tokens. Describe them apart in "
                "--label_descriptions, or choose a model that knows their language."
            )


def _of_entailment(task: TextTask, source: Checkpoint) -> Head:
    """Among exclusive labels, the logit of entailment. For a label on its own, its lead over contradiction."""
    assert task.label_head
    labels = [label.lower() for label in source.settings["labels"]]
    shares, entailment = np.zeros((len(labels), 1)), _entailment(labels)
    shares[entailment] = 1
    if not task.label_head.is_exclusive:
        others = [place for place in range(len(labels)) if place != entailment]
        shares[next((place for place in others if labels[place].startswith("contradict")), others[0])] = -1
    return Head(source.tensors["classifier.kernel"] @ shares, source.tensors["classifier.bias"] @ shares)


def _of_embeddings(task: TextTask, workspace: Workspace) -> Head:
    """Each label's weights are its text's embedding, so that the logits are scaled cosines."""
    assert task.label_head
    texts = tf.constant([*label_texts.of_model(task.settings), *_UNRELATED])
    vectors = frozen_model.headless(task, workspace)(task.encode({"text": texts}), together=True)["logits"].numpy()
    names, unrelated = np.split(vectors, [-len(_UNRELATED)])
    usual_cosine = (unrelated @ unrelated.T)[np.triu_indices(len(unrelated), 1)].mean()
    # No one cosine means "yes" in every job. So a label on its own is held against the mean label, and starts from
    # the odds of being a text's only one. A softmax is blind to both.
    kernel = (names - names.mean(axis=0)).T * _SHARPNESS / max(1 - usual_cosine, 1e-3)
    return Head(kernel, np.full(len(names), 0 if task.label_head.is_exclusive else -np.log(len(names) - 1)))
