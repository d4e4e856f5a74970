"""What the workflows know of a task family before there is a model: a record of its parts."""

import dataclasses
import typing
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Generic, TypeVar

import numpy as np

from bert_tf.config.options import Choice
from bert_tf.data.reader import Settings
from bert_tf.errors import UserError, short_repr
from bert_tf.weights.checkpoint import Checkpoint

Built = TypeVar("Built", covariant=True)


@dataclasses.dataclass(frozen=True, kw_only=True)
class TaskFamily(Generic[Built]):
    name: str  # As stored in a model folder.
    command: str
    config_class: type[Any] | None = None  # A fine-tuning command's flags.
    settings_class: type  # A frozen dataclass of JSON values, stored with the model. It has max_seq_length.
    make_task: Callable[["TaskFamily[Any]", Checkpoint, Any], Built]  # Most often a subclass of Task.

    # The settings that shape training in ways that the features do not show, and so identify a run.
    shaping_settings: tuple[str, ...] = ("max_seq_length",)
    head_settings: tuple[str, ...] = ()  # A stored head is trained further only if these are the same.
    tuned_settings: tuple[str, ...] = ()  # They fit the weights, so further training forgets them.
    # Those of a model that was trained for this task, by us or by others.
    stored_settings: Callable[[Checkpoint], Settings] = lambda checkpoint: checkpoint.settings
    # What follows from the settings and from the config: final settings, and hyperparameters' defaults.
    implied_settings: Callable[[Settings, Any], Settings] = lambda values, config: {}
    # For --recipe=auto: whether texts may be cut at max_seq_length, and if so, choices from their lengths and count.
    cuts_texts: bool = False
    choices: Callable[[Checkpoint, Settings, np.ndarray, int], Iterable[Choice]] = lambda *_: ()
    # Changes the model before training starts from it, such as to add tokens.
    adapt: Callable[[Checkpoint, Settings], Checkpoint] = lambda checkpoint, values: checkpoint

    needs_head: bool = True  # If not, any encoder can answer with no training.

    table_format: str = "tsv"  # Of its table of predictions, unless the user names another.
    prediction_files: tuple[str, ...] = ()  # Beside that table. {} stands for a set's suffix.
    evaluation_files: tuple[str, ...] = ()  # Beside those that every family writes.
    # A row to predict, from a model's settings and endless sentences.
    made_up_row: Callable[[Settings, Iterator[str]], dict[str, Any]] = lambda settings, texts: {"text": next(texts)}

    def build(self, checkpoint: Checkpoint, values: Settings) -> Built:
        """The task with fresh weights. Settings that are not among `values` take their defaults."""
        return self.make_task(self, checkpoint, _settings(self.settings_class, values, checkpoint))

    def can_answer_with(self, checkpoint: Checkpoint) -> bool:
        """Whether the model does this task as it is, with no training."""
        return checkpoint.task == self.name or not self.needs_head

    def trained_with(self, checkpoint: Checkpoint) -> Settings:
        """A model from elsewhere, or from before a setting existed, had its default."""
        defaults = {field.name: field.default for field in dataclasses.fields(self.settings_class)}
        return {**defaults, **self.stored_settings(checkpoint)}

    def can_keep_head(self, checkpoint: Checkpoint, settings: Any) -> bool:
        stored = self.trained_with(checkpoint)
        same = (_frozen(stored.get(name)) == getattr(settings, name) for name in self.head_settings)
        return self.can_answer_with(checkpoint) and all(same)


def _settings(settings_class: Any, values: Settings, checkpoint: Checkpoint) -> Any:
    types = typing.get_type_hints(settings_class)
    chosen = {name: _frozen(value) for name, value in values.items() if name in types}
    for name, value in chosen.items():
        if not _is_a(value, types[name]):
            raise UserError(
                f"The setting {name} of {checkpoint.source} cannot be {short_repr(value, 60)}. It is damaged."
            )
    limit = checkpoint.config.max_length
    length = chosen.setdefault("max_seq_length", min(settings_class.max_seq_length, limit))
    if length > limit:
        raise UserError(f"--max_seq_length={length} is more than the model's {limit} positions. Lower it.")
    return settings_class(**chosen)


def _frozen(value: Any) -> Any:
    return tuple(map(_frozen, value)) if isinstance(value, list | tuple) else value


def _is_a(value: Any, annotation: Any) -> bool:
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is tuple:
        return isinstance(value, tuple) and (... not in arguments or all(_is_a(v, arguments[0]) for v in value))
    if type(None) in arguments:
        return any(_is_a(value, option) for option in arguments)
    return isinstance(value, int | float if annotation is float else origin or annotation)
