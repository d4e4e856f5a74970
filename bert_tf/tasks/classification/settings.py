"""A classifier's own flags, and what is stored with it."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

from bert_tf.config.data import Source
from bert_tf.config.options import Path, option
from bert_tf.errors import UserError

LONG_TEXTS = ("truncate", "head_tail", "windows")
POOLINGS = ("cls", "mean", "own", "bi_encoder")
MAX_WINDOWS = 256
MAX_HYPOTHESES = 256
HYPOTHESIS_TEMPLATE = "This example is {}."  # That of transformers' pipeline.
_SEPARATOR_NAMES = {"space": " ", "tab": "\t"}
OF_DATA = ("labels", "is_pair", "multi_label", "label_separator", "metrics")  # What the training set settles.


@dataclasses.dataclass(frozen=True)
class TableOptions:
    text_columns: tuple[str, ...] = option(
        (), "Your table's text column, or two for a pair: names, or numbers from 0.", main=True
    )
    label_column: str | None = option(None, "Your table's column of classes or numbers.", main=True)
    regression: bool | None = option(None, "Whether numbers as labels are scores or classes. Default: inferred.")
    multi_label: bool | None = option(None, "Whether a text has any number of labels. Default: if they come as lists.")
    label_separator: str | None = option(None, "What joins several labels in a cell: text, or space. Default: a comma.")
    label_columns: tuple[str, ...] = option((), "In place of --label_column: a column of 0 and 1 for each label.")

    def __post_init__(self) -> None:
        if len(self.text_columns) > 2:
            raise UserError(f"--text_columns names {len(self.text_columns)} columns. Give one, or two for a pair.")
        if self.label_column and self.label_columns:
            raise UserError("--label_column and --label_columns both name the labels. Leave one out.")
        if self.label_separator == "":
            raise UserError("--label_separator is empty. For a space, write --label_separator=space.")
        if self.regression and (self.multi_label or self.label_separator or self.label_columns):
            raise UserError("--regression takes one number for each text, and no lists or columns of labels.")

    @property
    def asks_for_multi_label(self) -> bool | None:
        if self.multi_label is None and (self.label_separator or self.label_columns or self.regression):
            return not self.regression
        return self.multi_label

    def separator(self, model: Mapping[str, Any]) -> str:
        given = self.label_separator or model.get("label_separator", ",")
        return _SEPARATOR_NAMES.get(given, given)


@dataclasses.dataclass(frozen=True)
class ZeroShotOptions:
    label_descriptions: Source = option(
        None, "A table of name and description. The model reads those in place of the names.", path=Path.FILES
    )
    hypothesis_template: str | None = option(
        None, f"For an NLI model: the sentence about each label. Default: {HYPOTHESIS_TEMPLATE}"
    )
    zero_shot: bool | None = option(
        None, "Whether --label_names make a new classifier, or name a trained model's labels. Default: inferred."
    )

    def __post_init__(self) -> None:
        if self.hypothesis_template is not None and "{}" not in self.hypothesis_template:
            raise UserError(f"--hypothesis_template needs {{}} where the label goes, as in '{HYPOTHESIS_TEMPLATE}'")

    @property
    def asking_flag(self) -> str | None:
        """One that is given, and leaves no doubt that a classifier is to be made from names."""
        return next((name for name, value in vars(self).items() if value is not None and value is not False), None)


@dataclasses.dataclass(frozen=True)
class ClassifierOptions:
    """The settings that are flags."""

    long_texts: str = option(
        "truncate",
        "Of a text past --max_seq_length, read the start (truncate), both ends (head_tail) or all (windows). "
        "--recipe=auto reads all.",
        choices=LONG_TEXTS,
    )
    pooling: str = option(
        "cls",
        "What the head reads: [CLS], as in transformers; the tokens' mean; an embedding model's own embedding; or, for "
        "pairs, an embedding of each text (bi_encoder). --recipe=auto chooses.",
        choices=POOLINGS,
    )
    max_windows: int = option(32, "For --long_texts=windows: what lies past this many is cut.", most=MAX_WINDOWS)
    threshold: float | None = option(
        None, "For --multi_label: one for all labels. Default: one for each, tuned in evaluation, else 0.5.", most=1
    )


@dataclasses.dataclass(frozen=True)
class ClassifierSettings(ClassifierOptions):
    labels: tuple[str, ...] | None = None  # None for regression.
    is_pair: bool | None = None  # None if a model from elsewhere does not tell. It is then served both ways.
    metrics: tuple[str, ...] = ()  # The main one first.
    max_seq_length: int = 128
    token_head: bool = False  # Training on windows gives a head that reads every token.
    embedding_modes: tuple[str, ...] = ("mean",)  # These two spell out any pooling but cls.
    embedding_dense: tuple[tuple, ...] = ()
    min_confidence: float | None = None
    multi_label: bool = False
    label_separator: str = ","
    thresholds: tuple[float, ...] = ()  # The tuned ones.
    descriptions: tuple[tuple, ...] = ()  # A label, and what the model reads in place of its name.
    hypothesis_template: str | None = None  # With one, the head is an NLI model's, which judges each label in turn.

    def __post_init__(self) -> None:
        for name, known in (("long_texts", LONG_TEXTS), ("pooling", POOLINGS)):
            if getattr(self, name) not in known:
                raise UserError(f"--{name}={getattr(self, name):.60} is unknown here. Upgrade bert_tf.")
        if not 1 <= self.max_windows <= MAX_WINDOWS:
            raise UserError(f"--max_windows={self.max_windows} must be from 1 to {MAX_WINDOWS}.")
        if self.is_bi_encoder and not self.is_pair:
            raise UserError(
                "--pooling=bi_encoder is for pairs of texts. Name both with --text_columns, or leave it out."
            )
        if self.multi_label and not self.labels:
            raise UserError("This model predicts a score, not labels. Leave --multi_label out.")
        if self.thresholds and len(self.thresholds) != len(self.labels or ()):
            raise UserError("The model's thresholds do not match its labels. Its config.json is damaged.")
        if any(list(map(type, pair)) != [str, str] for pair in self.descriptions):
            raise UserError("The model's descriptions must be pairs of texts. Its config.json is damaged.")
        if self.hypothesis_template and not 0 < len(self.labels or ()) <= MAX_HYPOTHESES:
            raise UserError(
                f"An NLI model reads a text once for each label, and takes up to {MAX_HYPOTHESES} labels, not "
                f"{len(self.labels or ()):,}. Start from an embedding model."
            )

    @property
    def is_bi_encoder(self) -> bool:
        return self.pooling == "bi_encoder"


def of_labels(labels: Sequence[str] | None, metrics: Sequence[str], multi_label: bool = False) -> dict[str, Any]:
    """The settings that say what a head answers. They replace the initial model's together."""
    return {"labels": labels, "metrics": metrics, "multi_label": multi_label}
