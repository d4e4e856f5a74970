"""run_classifier with --label_names and no training data."""

import shutil

import numpy as np
import pytest

import bert_tf
from bert_tf.errors import UserError
from bert_tf.weights import sources
from bert_tf.workflows import default_models

import support

NAMES, TEXTS = ["wa", "wk wl", "wx"], ["wa wb wc", "wx", "wk wl wm wn " * 200]
NLI = ["contradiction", "entailment", "neutral"]
ROWS = [{"text": text, "label": label} for text, label in zip(["wa", "wk wl", "wx"], NAMES, strict=True)]


@pytest.fixture
def run(tmp_path):
    def run(model, folder="out", **flags):
        usual = {"init_checkpoint": model, "label_names": NAMES, "output_dir": tmp_path / folder, "export": False}
        return bert_tf.train("classifier", **usual | flags)

    return run


def stored_labels(folder):
    return sources.load_checkpoint(str(folder)).settings["labels"]


@pytest.mark.slow
@pytest.mark.network
def test_names_alone_give_sensible_probabilities(run):
    texts = ["The striker scored twice.", "Simmer the soup for an hour.", "The bank raised its rates."]
    result = run("sentence-transformers/all-MiniLM-L6-v2", label_names="sport,cooking,personal_finance")
    ours = result.model.predict(text=texts)["probabilities"]
    assert 0.5 < ours.diagonal().min() < 0.9 < ours.diagonal().max() < 0.999


@pytest.mark.slow
@pytest.mark.unoptimized
def test_an_nli_model_answers_as_the_pipeline_of_transformers(run, with_classes, peer, tmp_path):
    model = with_classes(NLI)
    run(model, export=True, hypothesis_template="wq {} wr")
    one = support.session_answers(tmp_path / "out", text=TEXTS)
    several = run(model, "several", multi_label=True).model.predict(text=TEXTS)
    code = """
import transformers
ask = transformers.pipeline("zero-shot-classification", model)
answers = ask(texts, names, hypothesis_template="wq {} wr"), ask(texts, names, multi_label=True)
result = [[[row["scores"][row["labels"].index(name)] for name in names] for row in each] for each in answers]
_, loaded = transformers.AutoModelForSequenceClassification.from_pretrained(ours, output_loading_info=True)
result.append(sorted(loaded["missing_keys"]))
"""
    *theirs, missing = peer(code, model=str(model), texts=TEXTS, names=NAMES, ours=str(tmp_path / "out" / "model"))
    np.testing.assert_allclose([one["probabilities"], several["probabilities"]], theirs, atol=1e-5)
    assert np.ptp(theirs, axis=2).min() > 1e-4 and one["truncated"].tolist() == [False, False, True]
    assert missing == ["classifier.bias", "classifier.weight"]  # So it warns that it has no trained head.


@pytest.mark.slow
@pytest.mark.eager
def test_an_nli_classifier_trains_further_with_its_head_and_a_new_label(run, with_classes, tmp_path):
    descriptions = {"wa": "wb wc"}
    first = run(with_classes(NLI), label_descriptions=descriptions, long_texts="windows").model.predict(text=TEXTS)
    rows = [*ROWS[1:], {"text": "wb", "label": "WA"}, {"text": "wz", "label": "wz"}]
    further = run(tmp_path / "out", "on", label_names=None, train_data=rows, num_train_steps=2, learning_rate=1e-7)
    answer = further.model.predict(text=TEXTS)
    assert answer["class_names"][0][3] == "wz" and not answer["truncated"].any()
    kept = answer["probabilities"][:, :3]
    np.testing.assert_allclose(kept / kept.sum(axis=1, keepdims=True), first["probabilities"], atol=1e-3)


@pytest.mark.slow
@pytest.mark.eager
def test_descriptions_stand_for_the_names(run, embedder, tmp_path):
    (table := tmp_path / "labels.csv").write_text("Label,Description\n7,wx\n8,wa\nwk_wl,\n")
    rows = [{"text": "wa", "label": 8}, {"text": "wx", "label": 7}, {"text": "wk wl", "label": "wk_wl"}]
    assert run(embedder, label_names=None, label_descriptions=table, eval_data=rows).metrics["eval_accuracy"] == 1
    assert stored_labels(tmp_path / "out") == ["7", "8", "wk_wl"]
    several = run(embedder, "several", multi_label=True).model.predict(text=NAMES)
    assert several["predicted"].tolist() == np.eye(3, dtype=bool).tolist()


@pytest.mark.slow
@pytest.mark.eager
def test_the_output_folder_follows_its_usual_rules(run, embedder, tmp_path, monkeypatch):
    monkeypatch.setattr(default_models, "_FOR_WHOLE_TEXTS", [(str(embedder), "is small")] * 2)
    numbered = [row | {"label": place} for place, row in enumerate(ROWS)]
    assert run(None).model_dir and f"--init_checkpoint={embedder}" in (tmp_path / "out" / "flags.txt").read_text()
    assert run(None, eval_data=numbered).metrics["eval_accuracy"] == 1
    later = run(embedder, label_names=None, eval_data=ROWS)
    assert later.metrics["eval_accuracy"] == 1 and not later.model_dir
    for other in ({"label_names": NAMES[:2]}, {"label_descriptions": {"wa": "wb"}}, {"train_data": ROWS}):
        with pytest.raises(UserError, match="holds a different run"):
            run(embedder, **other)
    run(embedder, label_names=NAMES[:2], overwrite=True)
    assert stored_labels(tmp_path / "out") == NAMES[:2] and not (tmp_path / "out" / "eval_results.txt").exists()
    assert not run(None, label_names=NAMES[:2], eval_data=numbered[:2]).model_dir


@pytest.mark.slow
@pytest.mark.eager
def test_names_keep_their_meaning_with_a_trained_model(run, embedder, with_classes, tmp_path):
    run(embedder, train_data=ROWS, num_train_steps=1, recipe="paper")
    trained = shutil.copytree(tmp_path / "out" / "model", tmp_path / "copy")
    numbered = [row | {"label": place} for place, row in enumerate(ROWS)]
    assert run(embedder, eval_data=numbered).metrics["global_step"] == 1
    with pytest.raises(UserError, match="--nozero_shot to use that model, or --zero_shot to replace it"):
        run(embedder, eval_data=numbered, overwrite=True)
    with pytest.raises(UserError, match="holds a different run"):
        run(embedder, label_names="wb,wc", predict_data=ROWS)
    assert support.largest_difference(trained, tmp_path / "out") == 0
    assert run(embedder, eval_data=numbered, overwrite=True, zero_shot=True).metrics["global_step"] == 0

    pairs = [{"premise": "wa", "hypothesis": "wb", "label": 0}]
    assert not run(with_classes(NLI), "pairs", label_names=NLI[::-1], eval_data=pairs).model_dir
    assert run(tmp_path / "_".join(NLI), "mood", label_names="wa,neutral", predict_data=ROWS).model_dir


@pytest.mark.eager
@pytest.mark.parametrize(
    ("model", "flags", "message"),
    [
        ("plain", {}, "cannot tell what a label's name means"),
        ("classifier", {"predict_data": ROWS}, "is a classifier already, of 'bad', 'good'"),
        ("embedder", {"label_names": "0,1,LABEL_2"}, "'0', '1', 'LABEL_2' tell it nothing"),
        ("embedder", {"label_names": "billing,refund"}, "as the same tokens"),
        ("embedder", {"label_descriptions": {"wq": "wb"}}, "has 'wq', which --label_names lacks"),
        ("embedder", {"label_descriptions": [{"name": "wa"}]}, "called name and description"),
        ("embedder", {"label_descriptions": {"wa": "wb"}, "train_data": ROWS}, "and no training data"),
        ("embedder", {"hypothesis_template": "wq {}"}, "is for an NLI model"),
        ("embedder", {"pooling": "cls"}, "Leave --pooling out"),
        ("nli", {"hypothesis_template": "wq"}, "needs {} where the label goes"),
        ("nli", {"label_names": [f"wa {n}" for n in range(257)]}, "takes up to 256 labels"),
    ],
)
def test_what_cannot_work_is_refused_before_anything_is_written(
    run, small, embedder, with_classes, tmp_path, model, flags, message
):
    models = {"plain": small / "model", "embedder": embedder}
    with pytest.raises(UserError, match=message):
        run(models.get(model) or with_classes(NLI if model == "nli" else ["bad", "good"]), **flags)
    assert not (tmp_path / "out").exists()
