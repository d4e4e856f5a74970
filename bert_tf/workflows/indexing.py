"""--documents: cuts them into passages, embeds those that are new, and writes the index."""

import dataclasses
import itertools
import json
import tempfile
from collections.abc import Callable, Iterable, Iterator
from typing import IO, Any, cast

import numpy as np

from bert_tf import console
from bert_tf.config.runs import FineTuningConfig
from bert_tf.data import streams, table_writer
from bert_tf.data.dataset import Dataset
from bert_tf.errors import UserError
from bert_tf.files import atomic
from bert_tf.retrieval import index_files
from bert_tf.retrieval.documents import Documents
from bert_tf.retrieval.passages import Passage, Splitter
from bert_tf.tasks.embedding.config import EmbeddingConfig
from bert_tf.tasks.embedding.examples import Text
from bert_tf.tasks.embedding.task import FAMILY, Embedding
from bert_tf.weights import sources
from bert_tf.weights.checkpoint import Checkpoint
from bert_tf.workflows import batch_prediction, default_models, recipe, searching
from bert_tf.workflows.journal import Journal
from bert_tf.workflows.prediction import Outcome
from bert_tf.workflows.result import Result
from bert_tf.workflows.workspace import Workspace

_SKIPPED = "skipped_documents.tsv"
_SAMPLED_DOCUMENTS, _PIECE_LENGTH = 300, 500


def choose_model(workspace: Workspace, trains: bool) -> FineTuningConfig:
    """The config, with the index's own model or one that suits the documents, if it names and trains none."""
    config = recipe.config_of(workspace)
    if not (documents := _documents(config)):
        return config
    with console.muted():
        documents.require_one()
    if config.model.is_given or trains or workspace.resumed_identity():
        return config
    if earlier := _manifest(workspace):
        choice = searching.model_choice(earlier, config.output_dir)
        console.note(f"Using the index's model, {choice.init_checkpoint}.")
        workspace.config = config = dataclasses.replace(config, model=choice)
        return config
    with console.muted():
        suited = default_models.suited(FAMILY.name, (each.text for each in sample(config)))
    return workspace.record([suited])


def sample(config: FineTuningConfig) -> Iterator[Text]:
    """Up to ten pieces from each of the first documents."""
    for document in itertools.islice(_documents(config) or (), _SAMPLED_DOCUMENTS):
        text = document.text
        starts = range(0, len(text), max(len(text) // 10, _PIECE_LENGTH))
        yield from (Text("", text[start : start + _PIECE_LENGTH]) for start in starts)


def check(config: FineTuningConfig, workspace: Workspace, model: Checkpoint, data: Dataset) -> None:
    """Before any work. An index takes long to make, so only --overwrite replaces it with another model's vectors."""
    if not isinstance(config, EmbeddingConfig):
        return
    earlier, remedy = _manifest(workspace), "Choose another --output_dir, or add --overwrite to replace it."
    if data.predict_sets and (config.documents is not None or earlier):
        cause = remedy if config.documents is None else "Leave --predict_file or --documents out."
        raise UserError(f"The index in {config.output_dir} and the texts to predict both need embeddings.npy. {cause}")
    if config.documents is None:
        return
    workspace.check_names([*index_files.NAMES, _SKIPPED])
    if data.train is not None:
        is_other = not workspace.resumed_identity()
    elif not model.fingerprint:
        raise UserError("--documents needs a model that is stored. Give --init_checkpoint, or --train_file.")
    else:
        is_other = bool(earlier) and earlier["model"].get("fingerprint") != searching.fingerprint(model)
    if earlier and is_other:
        raise UserError(f"{config.output_dir} holds the index of another model. {remedy}")


def write(result: Result, workspace: Workspace, outcome: Outcome, initial_model: Checkpoint) -> Result:
    """Several workers share the embedding, so all of them must call this."""
    config = recipe.config_of(workspace)
    if not (documents := _documents(config)):
        return result
    workspace.devices.total(0)  # The others wait for the chief to store the model.
    task, folder = cast(Embedding, outcome.task), workspace.folder
    model = sources.load_checkpoint(folder.model) if outcome.is_new else initial_model
    description = {
        "model": searching.describe_model(config.model, model, folder.path),
        "settings": json.loads(json.dumps(vars(task.settings))),
        "precision": [config.precision, config.hardware.dtype],
    }
    model.release()
    earlier = _Earlier(workspace, description)

    with tempfile.NamedTemporaryFile("w") as spool:
        count = _cut(documents, task, spool)

        def passages() -> Iterator[Passage]:
            with open(spool.name) as lines:
                yield from map(json.loads, lines)

        description["language"] = default_models.main_language(each["text"] for each in passages())
        new = streams.Streamed(lambda: (Text("", each["text"]) for each in passages() if earlier.find(each) is None))
        console.note(f"{count:,} passages: {len(new):,} to embed, and {count - len(new):,} that were embedded before.")
        journal = Journal(workspace, outcome, [config.precision, outcome.predictor.batch_size])
        answers = batch_prediction.answers(journal, outcome.predictor, "passages", "Passages", new)
        if not workspace.devices.is_chief:
            return result
        embedded = (task.space([prediction]).vectors[0] for _, prediction in answers)
        index_files.write(
            folder.path, _with_vectors(passages(), earlier.find, embedded), task.network.width, description
        )
    journal.clear()

    warnings = _list_skipped(documents, folder.join(_SKIPPED))
    return dataclasses.replace(result, files=workspace.result_of(None).files, warnings=(*result.warnings, *warnings))


class _Earlier:
    """The vectors of the index that is being replaced, if they were made in the same way."""

    def __init__(self, workspace: Workspace, description: dict[str, Any]):
        self._keys = np.zeros(0, np.int64)
        if not (manifest := _manifest(workspace)):
            return
        same = manifest["model"].get("fingerprint") == description["model"]["fingerprint"]
        if not (same and all(manifest.get(name) == description[name] for name in ("settings", "precision"))):
            console.note("The index was made with other settings, so all is embedded again.")
            return
        try:
            files = index_files.IndexFiles(workspace.folder.path)
        except UserError:
            console.note("The index's files do not belong together, so all is embedded again.")
            return
        self._vectors, self._places = files.vectors, np.argsort(files.keys)
        self._keys = files.keys[self._places]

    def find(self, passage: Passage) -> np.ndarray | None:
        place = self._keys.searchsorted(key := index_files.key(passage["text"]))
        return self._vectors[self._places[place]] if place < len(self._keys) and self._keys[place] == key else None


def _documents(config: FineTuningConfig) -> Documents | None:
    if not isinstance(config, EmbeddingConfig) or config.documents is None:
        return None
    return Documents(config.document_sources(), config.data, config.search.text_columns, config.output_dir)


def _manifest(workspace: Workspace) -> dict[str, Any]:
    """Of the index that the folder holds. Empty if there is none, or none to keep."""
    is_kept = workspace.folder.owns(index_files.MANIFEST) and not workspace.config.overwrite
    return index_files.read_manifest(workspace.folder.path) if is_kept else {}


def _cut(documents: Documents, task: Embedding, spool: IO[str]) -> int:
    """Writes the passages to `spool`, as they are read several times. Returns their number."""
    count, splitter = 0, Splitter(task.tokenizer, *task.settings.passage)
    with console.progress("Cutting documents", None, "passages") as bar:
        for passage in splitter.split(documents):
            spool.write(f"{json.dumps(passage)}\n")
            count += 1
            bar.advance()
    spool.flush()
    return count


def _with_vectors(
    passages: Iterable[Passage], find: Callable[[Passage], np.ndarray | None], embedded: Iterator[np.ndarray]
) -> Iterator[tuple[Passage, np.ndarray]]:
    for passage in passages:
        vector = find(passage)
        yield passage, next(embedded) if vector is None else vector
    next(embedded, None)  # At its end it reports on the texts.


def _list_skipped(documents: Documents, path: str) -> list[str]:
    """Returns the warning, if there are any."""
    if not documents.skipped:
        atomic.remove(path)
        return []
    table_writer.write_table(path, ("source", "reason"), documents.skipped)
    first, reason = documents.skipped[0]
    return [f"{path} lists {len(documents.skipped):,} of --documents that are not in the index. {first}: {reason}"]
