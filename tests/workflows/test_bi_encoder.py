"""--pooling=bi_encoder: a head that compares the embeddings of a pair's texts."""

import csv
import json
import random

import numpy as np
import pytest

import bert_tf
from bert_tf import find_label_errors
from bert_tf.errors import UserError
from bert_tf.tasks.classification import heads
from bert_tf.workflows import fine_tuning

import support

pytestmark = pytest.mark.unoptimized

FIRST, SECOND = ["wa wb", "wc", "wd we wf wg"], ["wa wb", "wx wy wz", ""]


def pairs(count, labels=("other", "same")):
    draw, words = random.Random(0), ["wa", "wb", "wc", "wd", "we", "wf"]
    for row in range(count):
        texts = [" ".join(draw.choices(words, k=draw.randint(2, 5))) for _ in range(2)]
        yield {"text_a": texts[0], "text_b": texts[1 - row % 2], "label": labels[row % 2]}


@pytest.fixture
def chosen(monkeypatch, tmp_path):
    """The pooling, as soon as the data is read."""

    def stop(config, *_):
        raise StopIteration(config.classifier.pooling)

    def choose(model, rows, **flags):
        monkeypatch.setattr(fine_tuning.planning, "prepare", stop)
        with pytest.raises(StopIteration) as stopped:
            bert_tf.train(
                "classifier", init_checkpoint=model, train_data=list(rows), output_dir=tmp_path / "o", **flags
            )
        return stopped.value.value

    return choose


def test_an_embedding_model_with_few_pairs_gets_it(chosen, embedder, small, monkeypatch):
    monkeypatch.setattr(heads, "_PAIRS_FOR_CLASSES", 20)
    assert chosen(embedder, pairs(19)) == "bi_encoder"
    assert chosen(embedder, pairs(20)) == "cls"
    assert chosen(embedder, pairs(20, (0.25, 3.5))) == "bi_encoder"
    assert chosen(embedder, pairs(19, (0, 1)), query_column="text_a") == "cls"
    assert chosen(embedder, pairs(19), recipe="paper") == "cls"
    assert chosen(small / "model", pairs(19)) == "cls"


def test_single_texts_are_refused(classifying, tmp_path):
    with pytest.raises(UserError, match="bi_encoder is for pairs"):
        support.command("run_classifier", **classifying, pooling="bi_encoder", output_dir=tmp_path)


@pytest.mark.slow
def test_a_trained_one_is_served_explained_and_read_by_sentence_transformers(embedder, tmp_path, peer, quick_probe):
    flags = {"init_checkpoint": embedder, "max_seq_length": 8, "num_train_steps": 2, "output_dir": tmp_path / "out"}
    result = bert_tf.train("classifier", train_data=list(pairs(24)), eval_data=list(pairs(40))[24:], **flags)
    assert result.metrics["eval_accuracy"] > 0.9

    folder = tmp_path / "out" / "model"
    code = "import sentence_transformers as s\nresult = s.SentenceTransformer(folder).encode(texts).tolist()"
    u, v = np.split(np.array(peer(code, folder=str(folder), texts=FIRST + SECOND)), 2)
    weights = support.weights(folder)
    compared = np.hstack([u, v, abs(u - v), 4 * (u * v).sum(axis=1, keepdims=True)])
    odds = np.exp(compared @ weights["classifier.kernel"] + weights["classifier.bias"])
    served = support.session_answers(tmp_path / "out", text_a=[*FIRST, "wa " * 30], text_b=[*SECOND, "wa " * 999])
    np.testing.assert_allclose(served["probabilities"][:3], odds / odds.sum(axis=1, keepdims=True), atol=1e-4)
    assert served["truncated"].tolist() == [False, False, False, True]
    assert json.loads((folder / "config.json").read_text())["architectures"] == ["BertModel"]

    ids = np.array([[[2, 7, 3, 0, 0], [2, 28, 29, 30, 3]]], np.int32)
    tokens = {"token_ids": ids, "segment_ids": 0 * ids, "padding_mask": np.int32(ids > 0)}
    logits = support.session_answers(tmp_path / "out", "token_ids", **tokens)["logits"]
    np.testing.assert_allclose(logits, np.log(odds[1:2]), atol=1e-3)

    # Together they would be cut, but each has max_seq_length to itself.
    flags |= {"init_checkpoint": folder, "output_dir": tmp_path / "cut", "long_texts": "truncate", "export": False}
    cut = bert_tf.train("classifier", train_data=list(pairs(8)), learning_rate=0, **flags)
    (explained,) = cut.model.explain(text_a=["wa wb wc wd we"], text_b=["wf we wd wc wb wa wa wa"])
    assert [weight != 0 for weight in explained["weights"]] == [True] * 11 + [False] * 2


@pytest.mark.slow
@pytest.mark.eager
def test_wrong_labels_of_pairs_are_found_with_it(embedder, tmp_path, quick_probe):
    rows = list(pairs(60))
    rows[7]["label"] = "other"
    (path := tmp_path / "train.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    support.command("find_label_errors", init_checkpoint=embedder, train_file=path, output_dir=tmp_path / "out")
    assert find_label_errors.COMMAND.parse([f"--flagfile={tmp_path / 'out/flags.txt'}"]).pooling == "bi_encoder"
    assert (tmp_path / "out" / "label_errors.tsv").read_text().splitlines()[1].startswith("7\tother\tsame")


@pytest.mark.slow
@pytest.mark.network
def test_a_few_scored_pairs_keep_what_the_default_model_knows(data, tmp_path):
    """Its cosines alone have a Spearman of 0.87 on this set. Read as one sequence, pairs get far less."""
    with open(data / "glue_data/STS-B/dev.tsv", encoding="utf-8") as file:
        _, *rows = csv.reader(file, delimiter="\t", quoting=csv.QUOTE_NONE)
    rows = [{"text_a": row[7], "text_b": row[8], "label": float(row[9])} for row in rows]
    flags = {"learning_rate": 0, "export": False, "output_dir": tmp_path}
    assert bert_tf.train("classifier", train_data=rows[::25], eval_data=rows[1::10], **flags).metrics["spearman"] > 0.8
