"""The modules of sentence-transformers that make one vector of the tokens' states: Pooling, Dense and Normalize."""

import dataclasses
import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from bert_tf.data import json_files
from bert_tf.errors import UserError
from bert_tf.files import atomic, storage
from bert_tf.text import sentence_config
from bert_tf.weights import tensor_files
from bert_tf.weights.checkpoint import EMBEDDING, Checkpoint

MODES = {
    "pooling_mode_cls_token": "cls",
    "pooling_mode_max_tokens": "max",
    "pooling_mode_mean_tokens": "mean",
    "pooling_mode_mean_sqrt_len_tokens": "mean_sqrt_len_tokens",
    "pooling_mode_weightedmean_tokens": "weightedmean",
    "pooling_mode_lasttoken": "lasttoken",
}
ACTIVATIONS = {"Tanh": "tanh", "Identity": "linear", "ReLU": "relu", "GELU": "gelu"}
_TOKENS, _SENTENCE = "token_embeddings", "sentence_embedding"  # What modules hand on, by name.

Module = Mapping[str, Any]  # An entry of modules.json.


@dataclasses.dataclass
class Pooled:
    settings: dict[str, Any] = dataclasses.field(default_factory=dict)
    tensors: dict[str, np.ndarray] = dataclasses.field(default_factory=dict)
    unsupported: list[str] = dataclasses.field(default_factory=list)


def read(folder: str, modules: Sequence[Module]) -> Pooled:
    """`modules` are those after the Transformer."""
    pooled = Pooled()
    for module in modules:
        kind = kind_of(module)
        if kind == "Pooling":
            _add_pooling(pooled, _config(folder, module))
        elif kind == "Dense":
            _add_dense(pooled, folder, module)
        elif kind == "Normalize":
            _add_normalize(pooled, _config(folder, module, required=False))
        elif kind != "Dropout":
            pooled.unsupported.append(f"a {kind:.60} module")
    if "pooling" not in pooled.settings:
        pooled.unsupported.append("a list of modules with no Pooling")
    return pooled


def kind_of(module: Module) -> str:
    """The class's name. Someone's own class keeps its full name, as it may do anything."""
    name = str(module.get("type"))
    return name.rpartition(".")[2] if name.startswith("sentence_transformers.") else name


def _add_pooling(pooled: Pooled, values: Mapping[str, Any]) -> None:
    if "pooling" in pooled.settings:
        pooled.unsupported.append("a second Pooling module")
    modes = values.get("pooling_mode") or [mode for key, mode in MODES.items() if values.get(key)] or "mean"
    pooled.settings["pooling"] = modes if isinstance(modes, list) else [modes]
    pooled.settings["excludes_prompt"] = not values.get("include_prompt", True)


def _add_normalize(pooled: Pooled, values: Mapping[str, Any]) -> None:
    source, target = _ends(values)
    is_pooled = "pooling" in pooled.settings
    if is_pooled and source == target == _SENTENCE:
        pooled.settings["normalize"] = True
    elif target == (_SENTENCE if is_pooled else _TOKENS):  # Any other never reaches the embedding.
        pooled.unsupported.append(f"a Normalize module on {source!s:.60} (module_input_name)")


def _add_dense(pooled: Pooled, folder: str, module: Module) -> None:
    values = _config(folder, module)
    named = str(values.get("activation_function"))
    activation = named.rpartition(".")[2] if named.startswith("torch.") else "Tanh"  # It heeds no other class.
    weights = tensor_files.find(storage.child(folder, str(module.get("path"))), tensor_files.WHOLE_FILES)
    if pooled.settings.get("normalize"):
        pooled.unsupported.append("a Dense module after Normalize")
    elif _ends(values) != (_SENTENCE, _SENTENCE):
        pooled.unsupported.append("module_input_name or module_output_name in a Dense module")
    elif values.get("use_residual"):
        pooled.unsupported.append("use_residual in a Dense module")
    elif activation not in ACTIVATIONS:
        pooled.unsupported.append(f"the activation {activation:.60} in a Dense module")
    elif not weights:
        pooled.unsupported.append(f"a Dense module with no {' or '.join(tensor_files.WHOLE_FILES)}")
    else:
        steps = pooled.settings.setdefault("dense", [])
        kernel, bias = _read_dense(weights)
        name = f"projection.steps.{len(steps)}"
        pooled.tensors |= {f"{name}.kernel": kernel, f"{name}.bias": bias}
        steps.append((bias.size, ACTIVATIONS[activation]))


def _ends(values: Mapping[str, Any]) -> tuple[Any, Any]:
    """What a module reads, and what it writes."""
    source = values.get("module_input_name") or _SENTENCE
    return source, values.get("module_output_name") or source


def _read_dense(path: str) -> tuple[np.ndarray, np.ndarray]:
    tensors = tensor_files.read_tensors(path)
    if (weight := tensors.get("linear.weight")) is None or weight.ndim != 2:
        raise UserError(f"{path} holds no matrix linear.weight. The file is damaged.")
    return weight.T, tensors.get("linear.bias", np.zeros(len(weight), np.float32))


def _config(folder: str, module: Module, required: bool = True) -> dict[str, Any]:
    path = storage.child(folder, f"{module.get('path') or '.'}/config.json")
    if storage.exists(path):
        return json_files.read_object(path)
    if required:
        raise UserError(f"{path}, which says how the model pools, is missing. Copy the whole model folder.")
    return {}


def are_written_for(checkpoint: Checkpoint) -> bool:
    return checkpoint.task == EMBEDDING or checkpoint.classifies_embedding


def write(checkpoint: Checkpoint, folder: str) -> None:
    """The files with which sentence-transformers opens the folder, in spellings that old versions know.

    What it gives as a classifier's embedding is the logits. It cannot compare a pair, so of a bi-encoder it gives
    each text's embedding.
    """
    settings, modules = checkpoint.settings, [{"idx": 0, "name": "0", "path": "", "type": _type("Transformer")}]
    if checkpoint.classifies_embedding:
        embedding = {"pooling": settings["embedding_modes"], "dense": settings["embedding_dense"], "normalize": True}
        settings = {**settings, **embedding, "query_prompt": "", "passage_prompt": ""}

    def add(kind: str, config: dict[str, Any]) -> str:
        index = len(modules)
        modules.append({"idx": index, "name": str(index), "path": f"{index}_{kind}", "type": _type(kind)})
        atomic.write_json(os.path.join(folder, f"{index}_{kind}", "config.json"), config)
        return os.path.join(folder, f"{index}_{kind}")

    def add_dense(layer: str, activation: str) -> None:
        kernel, bias = (checkpoint.tensors[f"{layer}.{name}"] for name in ("kernel", "bias"))
        name = next(theirs for theirs, ours in ACTIVATIONS.items() if ours == activation)
        config = {"in_features": len(kernel), "out_features": len(bias), "activation_function": f"torch.nn.{name}"}
        path = os.path.join(add("Dense", config), "model.safetensors")
        tensor_files.write_tensors(path, {"linear.weight": kernel.T, "linear.bias": bias})

    pooling: dict[str, Any] = {key: mode in settings["pooling"] for key, mode in MODES.items()}
    if [MODES[key] for key in pooling if pooling[key]] != list(settings["pooling"]):
        pooling = {"pooling_mode": settings["pooling"]}  # The switches have a fixed order.
    add("Pooling", {"word_embedding_dimension": checkpoint.config.hidden_size, **pooling})
    for step, (_, activation) in enumerate(settings["dense"]):
        add_dense(f"projection.steps.{step}", activation)
    if settings["normalize"]:
        add("Normalize", {})
    if checkpoint.classifies_embedding and checkpoint.settings["pooling"] != "bi_encoder":
        add_dense("classifier", "linear")

    prompts = {"query": settings["query_prompt"], **dict.fromkeys(("document", "passage"), settings["passage_prompt"])}
    lengths = {
        "max_seq_length": settings["max_seq_length"],
        "query_length": settings.get("query_length"),
        "document_length": settings.get("passage_length"),
    }
    files = {
        "modules.json": modules,
        "sentence_bert_config.json": {key: n for key, n in lengths.items() if n} | {"do_lower_case": False},
        sentence_config.MODEL_SETTINGS: {
            "prompts": prompts,
            "similarity_fn_name": settings.get("similarity", "cosine"),
        },
    }
    for name, content in files.items():
        atomic.write_json(os.path.join(folder, name), content)


def _type(kind: str) -> str:
    return f"sentence_transformers.models.{kind}"
