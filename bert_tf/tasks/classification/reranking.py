"""--query_column: a classifier of pairs as a reranker, scored by how it orders each query's rows."""

import collections
import dataclasses
import json
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from bert_tf import console
from bert_tf.data.holdout import Summary
from bert_tf.data.labels import listed, number
from bert_tf.data.reader import Context, Settings
from bert_tf.data.record import BadRecord, Record, folded
from bert_tf.data.records import Records, parse_each
from bert_tf.errors import UserError, short_repr
from bert_tf.evaluation import ranking
from bert_tf.tasks.classification.examples import Example
from bert_tf.tasks.classification.reader import TableReader

if TYPE_CHECKING:
    from bert_tf.weights.checkpoint import Checkpoint

RERANKS = "reranks"  # Among the values of the settings, though not stored.
_RELEVANT = ("true", "yes", "relevant", "positive", "match", "entailment", "duplicate")


class Standing(NamedTuple):
    """Where a row stands in its query's search. The last three are known only if the first stage wrote them down."""

    query: int
    rank: int | None = None
    grade: float | None = None
    missed: tuple[float, ...] = ()


@dataclasses.dataclass(frozen=True, slots=True)
class Candidate(Example):
    standing: Standing


@dataclasses.dataclass(frozen=True)
class RerankingReader(TableReader):
    """Until `for_scoring`, a labelled row's id holds its standing too, so that rows stay packed."""

    query_column: str = ""

    def settings_of_model(self, model: Settings) -> Settings:
        return {**super().settings_of_model(model), RERANKS: True}

    def settings_of_training(self, training: Sequence[Example], chosen: Settings) -> Settings:
        return {**super().settings_of_training(training, chosen), RERANKS: True}

    def parse_set(self, sources: Iterator[Records], context: Context) -> Iterator[Any]:
        if not context.labelled:
            yield from super().parse_set(sources, context)
            return
        queries: dict[tuple[str, int], int] = {}
        uses = collections.Counter[tuple[str, int]]()  # Within one source.
        column = ""

        def checked(records: Records) -> Records:
            nonlocal column
            column = records.column(self.query_column, "query_column")
            if context.split == "eval" and records.find(ranking.MINED_COLUMN):
                raise UserError(
                    f"{records.name} was mined for training: each query's own passage was put among a few others, so "
                    "ranking scores would flatter. Evaluate on the mined_eval.jsonl of a run_embedding with "
                    "--eval_file."
                )
            uses.clear()
            return records

        def standing_of(record: Record) -> Standing:
            if not (query := record.cell(column)):
                raise BadRecord(f"{record.source.shown(column)} is empty")
            rank, grade, missed = _first_stage(record)
            if rank is not None:  # A rank that comes again is of another query with the same text.
                uses[query, rank] += 1
            key = (query, 1 if rank is None else uses[query, rank])
            return Standing(queries.setdefault(key, len(queries)), rank, grade, missed)

        for record, (name, *texts), label in super().parse_set(map(checked, sources), context):
            if len(texts) != 2:
                raise UserError("--query_column ranks pairs of texts. Name both with --text_columns.")
            for standing in parse_each([record], standing_of, context.bad_rows):
                yield record, [json.dumps([name, *standing]), *texts], label

    def summaries(self, rows: Iterable[Any]) -> Iterator[Summary]:
        """So that --eval_fraction keeps a query's rows together."""
        for row in rows:
            (summary,) = super().summaries([row])
            if not isinstance(row, Example):
                summary = summary._replace(group=str(_name_and_standing(row[1][0])[1].query))
            yield summary

    def queries(self, training: Iterable[Example]) -> Iterator[int]:
        return (_name_and_standing(example.id)[1].query for example in training)

    def for_scoring(self, examples: Sequence[Example], context: Context) -> Sequence[Example]:
        if isinstance(examples[0].label, tuple):
            raise UserError("--query_column needs one label or score for each row, and this model is multi-label.")
        candidates = []
        for example in examples:
            name, standing = _name_and_standing(example.id)
            candidates.append(Candidate(name, example.texts, example.label, standing))
        relevance = _relevance(candidates, context.settings["labels"])
        queries = {each.standing.query for each in candidates}
        answered = {each.standing.query for each, grade in zip(candidates, relevance, strict=True) if grade}
        if not (answered or any(each.standing.missed for each in candidates)):
            raise UserError("No row is relevant to its query, so --query_column has nothing to rank. Check the labels.")
        if len(queries) == len(candidates):
            raise UserError(
                f"Each query of --query_column={self.query_column} has just one row, so any order is perfect. Name "
                "the column that a query's rows share, or leave the flag out."
            )
        if len(answered) < len(queries):
            console.note(f"{len(queries - answered):,} of {len(queries):,} queries have no relevant row, and score 0.")
        return candidates


def _name_and_standing(identifier: str) -> tuple[str, Standing]:
    name, query, rank, grade, missed = json.loads(identifier)
    return name, Standing(query, rank, grade, tuple(missed))


def _first_stage(record: Record) -> tuple[int | None, float | None, tuple[float, ...]]:
    def grade(value: Any) -> float:
        if (found := number(str(value))) is None:
            raise BadRecord(f"the grade {short_repr(value, 40)} is not a number")
        return found

    rank, own, missed = ranking.RANK_COLUMN, ranking.GRADE_COLUMN, ranking.MISSED_COLUMN
    return (
        record.whole_number(rank) if record.has(rank) else None,
        grade(record.get(own)) if record.has(own) else None,
        tuple(filter(None, map(grade, record.items(missed)))) if record.has(missed) else (),
    )


def with_classes(model: "Checkpoint", values: Settings) -> "Checkpoint":
    """A trained reranker with one output, made a classifier that ranks as it does. Any other model as it is."""
    is_scorer = model.task == "classification" and not model.settings.get("labels")
    if not (values.get(RERANKS) and is_scorer and values.get("labels")):
        return model
    grades = np.array(list(grades_of(values["labels"]).values()), np.float32)
    shares = (grades - grades.mean()) / (np.ptp(grades) or 1)
    head = {name: model.tensors[name] * shares for name in ("classifier.kernel", "classifier.bias")}
    return dataclasses.replace(model, tensors=model.tensors | head).with_settings({"labels": values["labels"]})


def scores(
    examples: Sequence[Any], predictions: Sequence[np.ndarray], labels: Sequence[str] | None
) -> dict[str, float]:
    """Rows are ordered by their score, or by their expected grade. Among equals the relevant ones come last."""
    if not isinstance(examples[0], Candidate):
        return {}
    expected = np.array(predictions, float) @ (list(grades_of(labels).values()) if labels else [1.0])
    relevance = _relevance(examples, labels)
    reranked = _ranking_scores(examples, relevance, -expected)
    ranks = [example.standing.rank for example in examples]
    if None in ranks:
        return reranked
    first_stage = _ranking_scores(examples, relevance, ranks)
    return reranked | {f"first_stage_{name}": value for name, value in first_stage.items()}


def _ranking_scores(examples: Sequence[Candidate], relevance: Sequence[float], keys: Iterable[Any]) -> dict[str, float]:
    """The lowest key comes first."""
    by_query, missed = collections.defaultdict(list), {}
    for example, key, grade in zip(examples, keys, relevance, strict=True):
        by_query[example.standing.query].append((key, grade))
        missed[example.standing.query] = example.standing.missed
    orders = {query: [grade for _, grade in sorted(rows)] for query, rows in by_query.items()}
    return ranking.scores((order, [*filter(None, order), *missed[query]]) for query, order in orders.items())


def _relevance(examples: Sequence[Candidate], labels: Sequence[str] | None) -> list[float]:
    """A row's label says whether it is relevant, and the first stage's grade may say how much."""
    grades = grades_of(labels) if labels else None
    labelled = (grades.get(each.label, 0.0) if grades else each.label for each in examples)
    return [
        (each.standing.grade or grade) if grade > 0 else 0.0 for each, grade in zip(examples, labelled, strict=True)
    ]


def grades_of(labels: Sequence[str], flag: str = "query_column") -> dict[str, float]:
    numbers = {label: value for label in labels if (value := number(label)) is not None}
    if len(numbers) == len(labels):
        return numbers
    grades = {label: float(folded(label) in _RELEVANT) for label in labels}
    if len(labels) != 2 or sum(grades.values()) != 1:
        raise UserError(
            f"--{flag} cannot tell which of the labels {listed(labels)} mean relevant. Write them as 0 and 1, "
            "or as grades such as 0 to 3."
        )
    return grades
