import json
import random
import shutil

import numpy as np
import pytest
from safetensors import numpy as safetensors

import support

WORDS = [f"w{letter}" for letter in "abcdefghijklmnopqrstuvwxyz"]


@pytest.fixture(scope="session")
def small(tmp_path_factory):
    """A model with 31 tokens, and text for it in which each word tells the next."""
    folder, draw = tmp_path_factory.mktemp("small"), random.Random(0)
    (folder / "vocab.txt").write_text("\n".join(["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *WORDS]))
    support.write_toy_model(folder / "model", folder / "vocab.txt")

    def sentence():
        start = draw.randrange(26)
        return " ".join(WORDS[(start + offset) % 26] for offset in range(draw.randint(3, 9)))

    for name, count in (("corpus.txt", 40), ("held_out.txt", 6)):
        (folder / name).write_text("\n\n".join("\n".join(sentence() for _ in range(12)) for _ in range(count)))
    rows = (f"{text},{'early' if text < 'wn' else 'late'}\n" for text in (sentence() for _ in range(70)))
    (folder / "table.csv").write_text("text,label\n" + "".join(rows))
    return folder


@pytest.fixture(scope="session")
def pretraining(small):
    return {
        "init_checkpoint": small / "model",
        "input_file": small / "corpus.txt",
        "input_format": "sentences",
        "recipe": "bert",
        "max_seq_length": 24,
        "train_batch_size": 10,
        "num_train_steps": 5,
        "num_warmup_steps": 0,
        "learning_rate": 1e-4,
        "export": False,
    }


@pytest.fixture(scope="session")
def classifying(small):
    return {
        "init_checkpoint": small / "model",
        "train_file": small / "table.csv",
        "train_batch_size": 8,
        "num_train_steps": 6,
        "learning_rate": 1e-2,
        "export": False,
    }


@pytest.fixture
def quick_probe(monkeypatch):
    """The fitted head tries one penalty, which saves most of its time in eager mode."""
    monkeypatch.setattr("bert_tf.training.linear_probe._PENALTIES", np.array([1 / 16]))


@pytest.fixture
def with_classes(small, tmp_path):
    """Makes a classifier as one is published, without training. Heads of one size have the same random weights."""

    def make(labels):
        folder = shutil.copytree(small / "model", tmp_path / "_".join(labels))
        config = json.loads((folder / "config.json").read_text())
        config.pop("bert_tf", None)
        config |= {"architectures": ["BertForSequenceClassification"], "id2label": dict(enumerate(labels))}
        config["label2id"] = {label: place for place, label in enumerate(labels)}
        (folder / "config.json").write_text(json.dumps(config))
        tensors = safetensors.load_file(folder / "model.safetensors")
        tensors = {name: tensor for name, tensor in tensors.items() if name.startswith("bert.")}
        kernel = np.random.default_rng(0).normal(size=(len(labels), config["hidden_size"])).astype(np.float32)
        tensors |= {"classifier.weight": kernel, "classifier.bias": np.zeros(len(labels), np.float32)}
        safetensors.save_file(tensors, folder / "model.safetensors")
        return folder

    return make


@pytest.fixture
def embedder(with_classes):
    folder = with_classes(["no", "head"])
    config = json.loads((folder / "config.json").read_text()) | {"architectures": ["BertModel"]}
    tensors = safetensors.load_file(folder / "model.safetensors")
    safetensors.save_file({k: v for k, v in tensors.items() if k.startswith("bert.")}, folder / "model.safetensors")
    modules = [
        {"path": path, "type": f"sentence_transformers.models.{path or 'Transformer'}"} for path in ("", "Pooling")
    ]
    (folder / "Pooling").mkdir()
    for name, content in {"config": config, "modules": modules, "Pooling/config": {"pooling_mode": "mean"}}.items():
        (folder / f"{name}.json").write_text(json.dumps(content))
    return folder
