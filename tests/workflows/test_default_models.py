import functools
import pathlib

import pytest
from py3langid import langid

import bert_tf
from bert_tf.errors import UserError
from bert_tf.weights import hub
from bert_tf.workflows import default_models

import support

SAMPLE = pathlib.Path(__file__).parents[2] / "tools" / "sample"
ENGLISH = ["My card has still not arrived.", "How do I change my address?", "ok", "4711"]
GERMAN = ["Meine Karte ist noch immer nicht angekommen.", "Wie kann ich meine Adresse ändern?"]
QUERIES = [line.split(",")[0] for line in (SAMPLE / "search_train.csv").read_text().splitlines()]
MINILM = "sentence-transformers/all-MiniLM-L6-v2"
MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
_load_once = functools.cache(langid.LanguageIdentifier.from_model_file)


@pytest.fixture(autouse=True)
def downloads(monkeypatch, small):
    """The names that were asked of the hub, which gives a toy for each."""
    names = []
    monkeypatch.setattr(hub, "download", lambda name, *_, **__: names.append(name) or str(small / "model"))
    monkeypatch.setattr(langid.LanguageIdentifier, "from_model_file", _load_once)
    return names


@pytest.mark.parametrize(
    ("family", "texts", "model", "reason"),
    [
        ("classification", ENGLISH, MINILM, "English"),
        ("embedding", ENGLISH * 20 + GERMAN, MINILM, "English"),
        ("classification", ENGLISH * 3 + GERMAN, MULTILINGUAL, "en 75%, de 25%"),
        ("classification", (text for text in ENGLISH * 200 + GERMAN * 200), MULTILINGUAL, " de "),
        ("relation", ["我的卡还没有到，请问什么时候可以收到？"], MULTILINGUAL, "zh 100%"),
        ("classification", ["4711", ""], MULTILINGUAL, "unclear"),
        ("embedding", QUERIES, MINILM, "English"),
        ("tagging", ENGLISH, "distilbert/distilbert-base-cased", "capitals"),
        ("question_answering", GERMAN, "distilbert/distilbert-base-multilingual-cased", "de 100%"),
    ],
)
def test_the_model_suits_the_task_and_the_language(family, texts, model, reason):
    choice = default_models.suited(family, texts)
    assert choice.value == model and reason in choice.reason


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"eval_file": "missing.csv"}, "missing.csv"),
        ({"label_column": "stars"}, "stars"),
        ({"threshold": 0.3}, "--threshold does not apply"),
        ({"vocab_file": "vocab.txt"}, "Name a model"),
        ({"train_file": None, "eval_file": "table.csv"}, "Name a model"),
    ],
)
def test_mistakes_are_refused_before_any_download(downloads, small, tmp_path, monkeypatch, flags, message):
    monkeypatch.chdir(small)
    with pytest.raises(UserError, match=message):
        support.command("run_classifier", **{"train_file": "table.csv", **flags}, output_dir=tmp_path)
    assert not downloads


@pytest.mark.slow
def test_a_run_says_records_and_keeps_its_choice(downloads, tmp_path, monkeypatch, capsys):
    rows = [{"text": text, "label": label} for text, label in zip(GERMAN * 2, "abab", strict=True)]
    flags = {"num_train_steps": 1, "export": False, "enable_xla": False, "recipe": "paper", "output_dir": tmp_path}
    bert_tf.train("classifier", train_data=iter(rows), **flags)
    assert f"Chose --init_checkpoint={MULTILINGUAL}. The texts' language is de" in capsys.readouterr().err

    monkeypatch.setattr(default_models, "_FOR_WHOLE_TEXTS", [("another/model", "is new")] * 2)
    bert_tf.train("classifier", train_data=rows, dry_run=True, **flags)
    assert f"--init_checkpoint={MULTILINGUAL}\n" in pathlib.Path(tmp_path, "flags.txt").read_text()
    assert downloads == [MULTILINGUAL] * 2
