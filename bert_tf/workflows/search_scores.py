"""Sets a model's search beside BM25, their fusion, a reranker and the model before training."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, cast

from bert_tf import console
from bert_tf.config.runs import FineTuningConfig
from bert_tf.data.dataset import Dataset
from bert_tf.errors import UserError
from bert_tf.evaluation import comparison, ranking
from bert_tf.evaluation.report import Attachment, Table
from bert_tf.evaluation.scores import Scores
from bert_tf.retrieval import rankings, trec
from bert_tf.retrieval.bm25 import BM25
from bert_tf.retrieval.rankings import Ranking
from bert_tf.tasks.embedding import search
from bert_tf.tasks.embedding.config import EmbeddingConfig
from bert_tf.tasks.embedding.examples import Text, is_search_set, queries_and_passages
from bert_tf.tasks.embedding.task import FAMILY, Embedding, as_it_is
from bert_tf.weights import sources
from bert_tf.workflows import default_models, planning, recipe
from bert_tf.workflows.baselines import Verdict
from bert_tf.workflows.prediction import Outcome, Predictor
from bert_tf.workflows.reranker import Reranker
from bert_tf.workflows.workspace import Workspace

# By the prefix of their metrics.
_SYSTEMS = {
    "": "this model",
    "initial_": "before training",
    "bm25_": "BM25",
    "hybrid_": "this model with BM25",
    "reranked_": "those two, reranked",
}
_RIVALS = {"initial_": "it did before training", "bm25_": "BM25, which needs no model"}
_MAIN, _SHOWN = "ndcg@10", ("mrr@10", "recall@100", "ndcg@10")
_QUERIES_RERANKED_AT_ONCE = 8


def open_reranker(config: FineTuningConfig, data: Dataset) -> Reranker | None:
    if not isinstance(config, EmbeddingConfig) or not config.reranker_checkpoint:
        return None
    if not is_search_set(data.eval):
        raise UserError(
            "--reranker_checkpoint adds to the evaluation of a search. Give an --eval_file of queries and their "
            "passages. To rerank answers from an index, give the flag to bert_tf.search."
        )
    return Reranker(config.reranker_checkpoint)


def add(verdict: Verdict, outcome: Outcome, workspace: Workspace, data: Dataset, reranker: Reranker | None) -> Verdict:
    """Several workers share the model's part of the work, so all of them must call this."""
    if not (outcome.evaluation and is_search_set(data.eval)):
        return verdict
    initial = _before_training(workspace, data) if outcome.is_new and outcome.step else None
    if not workspace.devices.is_chief:
        return verdict
    found = first_stages(data.eval, cast(Embedding, outcome.task).space(outcome.evaluation.predictions))
    if initial:
        found["initial_"] = [rankings.by_score(row, ranking.DEPTH) for _, row in search.scored(data.eval, initial)]
    if reranker:
        depth = cast(EmbeddingConfig, workspace.config).search.rerank_depth
        found["reranked_"] = list(_reranked(data.eval, found["hybrid_"], reranker, depth))
    judged = compare(data.eval, found)
    return dataclasses.replace(
        verdict,
        metrics={**verdict.metrics, **judged.metrics},
        tables=[*verdict.tables, *judged.tables],
        warnings=[*verdict.warnings, *judged.warnings],
    )


def first_stages(texts: Sequence[Text], space: search.Space) -> dict[str, list[Ranking]]:
    """Each query's ranking by the model, by BM25 and by both."""
    passages = [each.text for each in queries_and_passages(texts)[1]]
    words = BM25.of(passages, default_models.main_language(passages))
    found: dict[str, list[Ranking]] = {"": [], "bm25_": [], "hybrid_": []}
    for query, of_embeddings in search.scored(texts, space):
        of_words = words.scores(query.text)
        if query.itself is not None:
            of_words[query.itself] = 0
        found[""].append(rankings.by_score(of_embeddings, ranking.DEPTH))
        found["bm25_"].append(rankings.by_words(of_words, ranking.DEPTH))
        found["hybrid_"].append(rankings.fused(of_embeddings, of_words, ranking.DEPTH))
    return found


def compare(texts: Sequence[Text], found: Mapping[str, Sequence[Ranking]]) -> Verdict:
    queries, passages = queries_and_passages(texts)
    by_query = {prefix: list(map(_scores, queries, found[prefix])) for prefix in _SYSTEMS if prefix in found}
    means = {prefix: Scores.of_means(rows, "query") for prefix, rows in by_query.items()}
    main = {prefix: Scores.of_means(({_MAIN: r[_MAIN]} for r in rows), "query") for prefix, rows in by_query.items()}
    rows: list[list[Any]] = []
    warnings = []
    for prefix, scores in means.items():
        change = comparison.compare(main[""], main[prefix]).metrics[_MAIN] if prefix else None
        interval = [change.difference, change.low, change.high, change.verdict] if change else [""] * 4
        rows.append([_SYSTEMS[prefix], *(scores[name] for name in _SHOWN), *interval])
        if change and prefix in _RIVALS and change.verdict == "higher":
            figures = f"{_MAIN} {change.baseline:.4f} against {change.new:.4f}"
            warnings.append(f"The model searches worse than {_RIVALS[prefix]}: {figures}.")
    title = f"Search for {len(queries):,} queries, with the 95% interval of each {_MAIN} less this model's"
    table = Table("eval_baselines", ["search", *_SHOWN, "difference", "low", "high", "verdict"], rows, title)

    names = trec.names(queries), trec.names(passages)
    files = [Attachment("eval_qrels.trec", trec.qrels_lines(*names, queries))]
    for prefix, ranked in found.items():
        files.append(Attachment(f"eval_{prefix}run.trec", trec.run_lines(*names, ranked, f"{prefix}bert_tf")))
    metrics = {prefix + name: value for prefix, scores in means.items() if prefix for name, value in scores.items()}
    return Verdict(metrics, [table, *files], warnings)


def _scores(query: Text, found: Ranking) -> dict[str, float]:
    return ranking.of_query(
        [query.relevance.get(place, 0.0) for place in found.places.tolist()], query.relevance.values()
    )


def _before_training(workspace: Workspace, data: Dataset) -> search.Space:
    """The initial model is opened again, so that a run which is resumed several times pays for this once."""
    config = recipe.config_of(workspace)
    with console.muted():
        model = sources.open_for_training(config.model)
        task = workspace.build(FAMILY, model, as_it_is(model, data.settings), config.hparams.seed)
        planning.load_weights(task, model)
    model.release()
    console.note("Searching with the model as it was before training.")
    predictor = Predictor([task], workspace.devices, config.hardware.eval_batch_size)
    return task.space(predictor.evaluate(data.eval_sets[:1], quiet=True).predictions)


def _reranked(texts: Sequence[Text], first: Sequence[Ranking], reranker: Reranker, depth: int) -> Iterator[Ranking]:
    queries, passages = queries_and_passages(texts)
    with console.progress("Reranking", len(queries), "queries") as bar:
        for query, found in zip(queries, first, strict=True):
            candidates = [passages[place].text for place in found.places[:depth]]
            yield rankings.reranked(found, reranker([query.text] * len(candidates), candidates))
            bar.advance()
