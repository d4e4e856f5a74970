"""--recipe=auto, the default: what it chooses, the fitted head, and what is stored."""

import csv
import json
import logging
import pathlib
import shutil

import numpy as np
import pytest

import bert_tf
from bert_tf.cli import flag_files
from bert_tf.errors import UserError
from bert_tf.training import loop
from bert_tf.workflows import fine_tuning, planning

import support
from support import TINY

pytestmark = [pytest.mark.network, pytest.mark.unoptimized]

SAMPLE = pathlib.Path(__file__).parents[2] / "tools" / "sample"
TOPICS = {
    "sport": ["football", "tennis", "goal", "stadium", "coach", "league"],
    "food": ["bread", "soup", "cheese", "dinner", "recipe", "salad"],
    "money": ["bank", "loan", "tax", "price", "debt", "profit"],
}


def write_topics(path, count, padding=0):
    random = np.random.RandomState(count)
    with open(path, "w", newline="") as file:
        rows = csv.writer(file)
        rows.writerow(["text", "label"])
        for place in range(count):
            label = list(TOPICS)[place % len(TOPICS)]
            rows.writerow(["then " * padding + f"{place} on " + " and ".join(random.choice(TOPICS[label], 2)), label])
    return path


@pytest.fixture
def plan_of(monkeypatch, tmp_path, toy_bert):
    """Goes as far as the plan of a command that has no --recipe."""

    def plan(command="run_classifier", **flags):
        plans, prepare = [], planning.prepare
        with monkeypatch.context() as patch:
            patch.setattr(fine_tuning.planning, "prepare", lambda *all: plans.append(prepare(*all)) or plans[0])
            usual = {"init_checkpoint": toy_bert, "output_dir": tmp_path / "out", "recipe": None, "dry_run": True}
            support.command(command, **usual | flags)
        return plans[0]

    return plan


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """With enough rows for a trial, at a rate that ruins the encoder."""
    folder = tmp_path_factory.mktemp("auto")
    flags = {
        "train_file": write_topics(folder / "train.csv", 120),
        "eval_file": write_topics(folder / "dev.csv", 30),
        "init_checkpoint": TINY,
        "output_dir": folder / "out",
        "learning_rate": 0.5,
        "num_train_steps": 5,
        "recipe": None,
    }
    support.command("run_classifier", **flags)
    return flags


def test_a_given_flag_wins_and_the_others_are_chosen_with_a_reason(plan_of, tmp_path):
    plan = plan_of(train_file=write_topics(tmp_path / "a.csv", 90), train_batch_size=7, num_train_epochs=2)
    assert (plan.trials[0].train_batch_size, plan.trials[0].steps) == (7, 90 * 2 // 7)
    assert plan.trials[0].learning_rate > 1e-3  # The model is far smaller than bert-base.
    lines = plan.config.flag_file.splitlines()
    chosen = {lines[at + 1].partition("=")[0] for at, line in enumerate(lines) if line.startswith("# ")}
    assert chosen == {"--max_seq_length", "--long_texts", "--pooling", "--learning_rate"}


@pytest.mark.parametrize("label", [lambda n: n / 7, lambda n: "xy"[n % 2], lambda n: list("abcdefg"[n % 6 :][:2])])
def test_a_score_few_classes_and_several_labels_take_a_third_of_the_steps_of_many_classes(plan_of, tmp_path, label):
    def steps(label):
        rows = (json.dumps({"text": f"text {n}", "label": label(n)}) + "\n" for n in range(90))
        (path := tmp_path / "a.jsonl").write_text("".join(rows))
        return plan_of(train_file=path).trials[0].steps

    assert steps(label) == pytest.approx(steps(lambda n: "abcdefg"[n % 7]) / 3, abs=1)


def test_long_texts_are_read_whole_in_smaller_batches(plan_of, tmp_path):
    plan = plan_of(train_file=write_topics(tmp_path / "a.csv", 9, padding=700))
    assert plan.task.settings.token_head and plan.task.settings.max_seq_length == 512
    assert plan.table.lengths.sum(axis=1).min() > 700 and plan.trials[0].train_batch_size == 8


def test_pairs_keep_the_head_that_transformers_has(plan_of, tmp_path):
    (path := tmp_path / "a.csv").write_text(
        "text_a,text_b,label\n" + "".join(f"a {n},b,{'xy'[n % 2]}\n" for n in range(8))
    )
    assert plan_of(train_file=path).task.transformers_head == "ForSequenceClassification"


def test_a_bi_encoder_takes_the_rate_of_a_model_that_does_its_task_already(plan_of, tmp_path, embedder):
    (path := tmp_path / "a.csv").write_text("text_a,text_b,label\nwa,wb,x\nwb,wc,y\nwc,wd,x\nwd,wa,y\n")
    flags = {"train_file": path, "init_checkpoint": embedder}
    apart, joined = (plan_of(**flags, pooling=each).trials[0].learning_rate for each in ("bi_encoder", "cls"))
    assert apart == pytest.approx(joined / 3, rel=0.05)


@pytest.mark.parametrize(
    ("command", "file", "times"),
    [
        ("run_tagging", "names_train.conll", 2),
        ("run_squad", "questions_train.jsonl", 2),
        ("run_classifier", "reviews_train.csv", 1),
    ],
)
def test_an_embedding_model_takes_double_the_rate_for_single_tokens(plan_of, embedder, command, file, times):
    def rate():
        return plan_of(command, train_file=SAMPLE / file, init_checkpoint=embedder).trials[0].learning_rate

    as_embedding_model = rate()
    (embedder / "modules.json").unlink()
    assert as_embedding_model == pytest.approx(times * rate(), rel=0.05)


def test_a_benchmark_keeps_the_papers_settings(plan_of):
    plan = plan_of(task_name="sst2", data_dir=SAMPLE / "SST-2")
    hparams, settings = plan.trials[0], plan.task.settings
    assert (hparams.learning_rate, hparams.train_batch_size, hparams.steps) == (5e-5, 32, len(plan.table) * 3 // 32)
    assert (settings.max_seq_length, settings.long_texts, settings.pooling) == (128, "truncate", "cls")


def test_every_shipped_fine_tuning_recipe_keeps_the_papers_settings():
    for name in flag_files.recipe_names():
        if not name.startswith(("pretrain/", "ablations/")):
            flags = list(flag_files.expand([f"--flagfile={name}"]))
            assert any(flag == "--recipe=paper" or flag.startswith("--task_name=") for flag in flags), name


def test_the_frozen_model_is_kept_if_fine_tuning_loses_the_trial(trained):
    results, encoder = support.results(trained["output_dir"]), support.weights(TINY)
    assert results["global_step"] == 0 and results["eval_accuracy"] == 1
    for name, tensor in support.weights(trained["output_dir"]).items():
        assert name.startswith("classifier") or np.array_equal(tensor, encoder[name]), name


@pytest.mark.slow
def test_with_no_trial_a_ruined_encoder_is_put_back(tmp_path, caplog):
    with caplog.at_level(logging.WARNING):
        result = bert_tf.train(
            "tagging",
            train_file=SAMPLE / "names_train.conll",
            eval_file=SAMPLE / "names_dev.conll",
            init_checkpoint=TINY,
            output_dir=tmp_path,
            learning_rate=0.5,
            num_train_steps=4,
            keep_best=True,
            export=False,
        )
    assert result.metrics["global_step"] == 0 and result.metrics["f1"] > 0.5


@pytest.mark.slow
def test_a_stopped_run_keeps_its_choices_and_its_flag_file_repeats_it(tmp_path, toy_bert, monkeypatch):
    flags = {"train_file": write_topics(tmp_path / "a.csv", 12), "init_checkpoint": toy_bert, "export": False}
    flags |= {"recipe": None, "save_checkpoints_steps": 2, "num_train_steps": 4}
    support.command("run_classifier", output_dir=tmp_path / "whole", **flags)
    shutil.copytree(tmp_path / "whole", tmp_path / "stopped")
    shutil.rmtree(tmp_path / "stopped" / "model")
    shutil.rmtree(tmp_path / "stopped" / "checkpoints" / "step-4")
    monkeypatch.setattr("bert_tf.workflows.recipe._BASE_SIZE", 1)  # As if the rules had changed since.
    support.command("run_classifier", output_dir=tmp_path / "stopped", **flags)
    assert support.largest_difference(tmp_path / "whole", tmp_path / "stopped") == 0

    monkeypatch.setattr(loop.Loop, "_continue", None)  # The run is known as the same, and as finished.
    support.command("run_classifier", flagfile=tmp_path / "whole" / "flags.txt", recipe=None)
    assert support.largest_difference(tmp_path / "whole", tmp_path / "stopped") == 0
    for change in ({"recipe": "paper"}, {"num_train_steps": None}):
        with pytest.raises(UserError, match="different run"):
            support.command("run_classifier", output_dir=tmp_path / "whole", **flags | change)


def test_training_further_keeps_the_head(trained, plan_of):
    plan = plan_of(init_checkpoint=trained["output_dir"], train_file=trained["eval_file"])
    stored = support.weights(trained["output_dir"])["classifier.kernel"]
    np.testing.assert_array_equal(plan.task.network.classifier.kernel.numpy(), stored)


def test_the_export_reads_the_end_of_a_long_text(trained):
    texts = [f"{'it was so and then ' * 110}{' '.join(words * 30)}" for words in TOPICS.values()]
    answers = support.session_answers(trained["output_dir"], text=texts)
    assert [label.decode() for label in answers["label"]] == list(TOPICS) and not answers["truncated"].any()


def test_sentence_transformers_gives_the_logits_and_transformers_finds_no_head(trained, peer):
    texts, folder = ["The coach ate soup.", "Tax"], trained["output_dir"] / "model"
    theirs = peer(
        "import sentence_transformers\n"
        "result = sentence_transformers.SentenceTransformer(folder).encode(texts, convert_to_tensor=True)\n"
        "result = result.softmax(1).tolist()",
        folder=str(folder),
        texts=texts,
    )
    np.testing.assert_allclose(bert_tf.load(folder).predict(text=texts)["probabilities"], theirs, atol=1e-4)
    assert json.loads((folder / "config.json").read_text())["architectures"] == ["BertModel"]


def test_litert_takes_a_default_classifier_without_its_windows(trained, tmp_path):
    support.command("export", init_checkpoint=trained["output_dir"], export_dir=tmp_path / "lite", format="litert")
    assert (tmp_path / "lite" / "model.tflite").exists()  # It is written only if it agrees with TensorFlow.
