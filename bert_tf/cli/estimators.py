"""scikit-learn's estimator and transformer, over `train` and `load`. Importing them does not start TensorFlow."""

import os
import re
import tempfile
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import multiclass, validation

from bert_tf.cli import api
from bert_tf.cli.start_up import python_call
from bert_tf.data import memory
from bert_tf.errors import UserError, short_repr

_Source = str | os.PathLike[str] | None


class _OfTexts(BaseEstimator):
    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = tags.input_tags.one_d_array = True
        tags.input_tags.two_d_array = False
        return tags

    def _answer(self, X: Any, most_columns: int, signature: str = "serving_default") -> dict[str, np.ndarray]:
        validation.check_is_fitted(self)
        # Each text once and in one order, so that not even the rounding depends on the order of the rows.
        columns = _columns(X, most_columns).values()
        places = {row: place for place, row in enumerate(sorted(set(zip(*columns, strict=True))))}
        distinct = ([row[column] for row in places] for column in range(len(columns)))
        rows = [places[row] for row in zip(*columns, strict=True)]
        answer = {name: values[rows] for name, values in self.model_.predict(*distinct, signature=signature).items()}
        if count := np.count_nonzero(answer["truncated"]):
            warnings.warn(f"{count:,} texts are too long for the model, and were cut.", stacklevel=3)
        return answer


class TextClassifier(ClassifierMixin, _OfTexts):
    """Fine-tunes as `bert_tf.train("classifier")` does. X has texts, or two columns of them for pairs.

    y has a class for each, or a column of 0 and 1 for each of several labels. What is None is chosen from the data.

    learning_rate: 0 fits only the head, on the frozen encoder, which is many times quicker.
    options: any other keywords of `bert_tf.train`. No file is kept, unless they have an `output_dir`.
    """

    def __init__(
        self,
        init_checkpoint: _Source = None,
        *,
        learning_rate: float | None = None,
        num_train_epochs: float | None = None,
        train_batch_size: int | None = None,
        max_seq_length: int | None = None,
        seed: int | None = None,
        options: Mapping[str, Any] | None = None,
    ):
        self.init_checkpoint, self.learning_rate, self.num_train_epochs = (
            init_checkpoint,
            learning_rate,
            num_train_epochs,
        )
        self.train_batch_size, self.max_seq_length = train_batch_size, max_seq_length
        self.seed, self.options = seed, options

    def fit(self, X: Any, y: Any) -> "TextClassifier":
        texts = _columns(X, 2)
        classes, names, labels = _labels(y)
        validation.check_consistent_length(*texts.values(), *labels.values())
        rows = [dict(zip(texts | labels, cells, strict=True)) for cells in zip(*(texts | labels).values(), strict=True)]
        usable = [row for row in rows if any(row[name].strip() for name in texts)]
        if len(usable) < len(rows):
            warnings.warn(f"{len(rows) - len(usable):,} texts are empty, and are not trained on.", stacklevel=2)

        # The classes are y's as they are, whatever they look like and whichever the initial model has.
        reading = {"regression": False, "merge_labels": False, "real_labels": names, "keep_labels": False}
        reading |= {"text_columns": list(texts), "label_columns": None if "label" in labels else names}
        given = {name: value for name, value in self.get_params(deep=False).items() if value is not None}
        options = {**given.pop("options", {}), **given}
        with tempfile.TemporaryDirectory() as scratch:
            unkept = {} if "output_dir" in options else {"output_dir": scratch, "export": False}
            self.model_ = api.train("classifier", train_data=usable, **unkept | options | reading).model
        self.classes_, self._names = classes, names
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """A column for each of `classes_`."""
        return self._by_class(self._answer(X, 2), "probabilities")

    def predict(self, X: Any) -> np.ndarray:
        answer = self._answer(X, 2)
        if "predicted" in answer:
            return self._by_class(answer, "predicted").astype(int)
        return self.classes_[self._by_class(answer, "probabilities").argmax(axis=1)]

    def _by_class(self, answer: Mapping[str, np.ndarray], output: str) -> np.ndarray:
        """The model has its own order, and lacks a class that had only empty texts."""
        values = np.zeros((len(answer[output]), len(self._names)), answer[output].dtype)
        if len(values):
            values[:, list(map(self._names.index, answer["class_names"][0]))] = answer[output]
        return values


class TextEmbedder(ClassNamePrefixFeaturesOutMixin, TransformerMixin, _OfTexts):
    """Gives each text its embedding. `fit` only loads the model, by default one that suits the texts' language.

    signature: "query" or "passage", for a model that reads those with prompts.
    precision: "fp32", "bf16" or "int8", as in `bert_tf.load`.
    """

    def __init__(self, init_checkpoint: _Source = None, *, signature: str = "serving_default", precision: str = "fp32"):
        self.init_checkpoint, self.signature, self.precision = init_checkpoint, signature, precision

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = []
        return tags

    @python_call()
    def fit(self, X: Any, y: Any = None) -> "TextEmbedder":
        from bert_tf.workflows import default_models

        texts = _columns(X, 1)["text"]
        source = self.init_checkpoint or str(default_models.suited("embedding", texts).value)
        model = api.load(source, self.precision)
        takes_text = model.signatures.get(self.signature, ["text"]) == ["text"]
        answer = model.predict(text=[], signature=self.signature) if takes_text else {}
        if "embedding" not in answer:
            raise UserError(f"{source} gives no embedding. Name an embedding model or a pre-trained one.")
        self.model_, self._n_features_out = model, answer["embedding"].shape[1]
        return self

    def transform(self, X: Any) -> np.ndarray:
        return self._answer(X, 1, self.signature)["embedding"]


def _columns(X: Any, most: int) -> dict[str, list[str]]:
    """Under the names of the signature's inputs."""
    table = np.array(X if hasattr(X, "__len__") or not hasattr(X, "__iter__") else list(X), object)
    table = table[:, None] if table.ndim == 1 else table
    if table.ndim != 2 or not 1 <= table.shape[1] <= most:
        wanted = "one column of them, or two for pairs" if most > 1 else "one column of them"
        raise UserError(f"X must be a list of texts or a table with {wanted}, but it has the shape {table.shape}.")
    for (row, _), text in np.ndenumerate(table):
        if not isinstance(text, str | bytes):
            raise UserError(f"Row {row} of X has {short_repr(text)}, but must have text. Fill it in, or leave it out.")
    names = ["text"] if table.shape[1] == 1 else ["text_a", "text_b"]
    return dict(zip(names, memory.plain(table.T.tolist()), strict=True))


def _labels(y: Any) -> tuple[np.ndarray, list[str], dict[str, list[Any]]]:
    """The classes, what the model calls them, and the table's columns of labels."""
    if y is None:
        raise UserError("TextClassifier requires y to be passed, but the target y is None.")
    multiclass.check_classification_targets(y)
    if multiclass.is_multilabel(y):
        marks = np.asarray(y.toarray() if hasattr(y, "toarray") else y) > 0
        names = [f"label_{place}" for place in range(marks.shape[1])]
        return np.arange(len(names)), names, dict(zip(names, marks.T.astype(int).tolist(), strict=True))
    classes, places = np.unique(validation.column_or_1d(y, warn=True), return_inverse=True)
    if len(classes) < 2:
        raise UserError(f"y has {len(classes)} class, and a classifier needs two or more.")
    # A name tells the model something of its class. But one such as "a,b" would be read as two.
    names = [re.sub(r"\W+", "_", str(each)) for each in classes]
    if "" in names or len(set(names)) < len(names):
        names = list(map(str, range(len(classes))))
    return classes, names, {"label": [names[place] for place in places]}
