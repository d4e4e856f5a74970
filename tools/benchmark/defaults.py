"""What a user gets who sets no training flag.

grid      --recipe=auto on a suite of eight jobs, beside the frozen model and three rates at two lengths of run
scores    Banking77, Restaurants-8k and GoEmotions on their test rows, as whole commands, with their CPU time
peers     SetFit and Hugging Face on Banking77, for the same accuracy and CPU time

Each result is kept in --work_dir, so a stopped benchmark goes on where it was.
"""

import json
import logging
import os
import pathlib
import subprocess
import tempfile
from collections.abc import Callable
from typing import Any
from unittest import mock

import bert_tf
from bert_tf import runtime
from tools.benchmark import measuring, suite

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
MODELS = {"tiny": measuring.TINY, "minilm3": "sentence-transformers/paraphrase-MiniLM-L3-v2", "minilm": MINILM}
RATES = {"tiny": (2e-4, 6e-4, 2e-3), "minilm3": (6e-5, 2e-4, 6e-4), "minilm": (4e-5, 1.2e-4, 4e-4)}
EPOCHS = {"tiny": (4, 12), "minilm3": (3, 8), "minilm": (3, 8)}
PEER_RATES = (2e-4, 4e-4, 8e-4)


class Results:
    def __init__(self, folder: pathlib.Path):
        self._path = folder / "results.jsonl"
        self._path.touch()

    def of(self, name: str, measure: Callable[[], dict[str, Any]]) -> dict[str, Any]:
        known = dict(map(json.loads, self._path.read_text().splitlines()))
        if name not in known:
            known[name] = measure()
            with self._path.open("a") as file:
                print(json.dumps([name, known[name]]), file=file)
        return known[name]


def grid(options, results: Results) -> None:
    jobs = suite.write(options.data, options.work_dir)

    def score(model: str, name: str, **flags: Any) -> dict[str, Any]:
        job = jobs[name]

        def measure() -> dict[str, Any]:
            files = {"train_file": job.train_file, "eval_file": job.eval_file}
            with tempfile.TemporaryDirectory() as out:
                found = bert_tf.train(
                    job.command, init_checkpoint=MODELS[model], output_dir=out, export=False, **files, **flags
                ).metrics
            return {"score": found[job.metric] / (100 if job.command == "squad" else 1), "step": found["global_step"]}

        return results.of(" ".join([model, name, *measuring.arguments(**flags)]), measure)

    print("| Model | Job | Frozen | Best of the grid | at | auto | its steps |\n|---|---|---|---|---|---|---|")
    for model in options.models:
        for name in options.jobs or jobs:
            auto = score(model, name)
            # The grid always fine-tunes, as someone who tries rates by hand would.
            with mock.patch("bert_tf.workflows.fitted_head._INPUTS_FOR_A_TRIAL", ()):
                frozen = score(model, name, learning_rate=0, num_train_steps=1)
                best, rate, epochs = max(
                    (score(model, name, learning_rate=rate, num_train_epochs=epochs)["score"], rate, epochs)
                    for rate in RATES[model]
                    for epochs in EPOCHS[model]
                )
            cells = f"{frozen['score']:.3f} | {best:.3f} | {rate:g}, {epochs} epochs | {auto['score']:.3f}"
            print(f"| {model} | {name} | {cells} | {auto['step']} |", flush=True)


def scores(options, results: Results) -> None:
    banking, few = _banking(options)
    jobs, emotions = suite.write(options.data, options.work_dir), options.work_dir / "emotions_test.jsonl"
    suite.write_rows(emotions, suite.emotions(options.data, "dev")[:1000])
    restaurants = options.data / "ner/restaurants8k/test.jsonl"
    runs = {
        "banking_few": ("classifier", "eval_accuracy", MINILM, few, banking / "test.csv"),
        "banking_tiny": ("classifier", "eval_accuracy", measuring.TINY, banking / "train.csv", banking / "test.csv"),
        "restaurants": ("tagging", "f1", measuring.TINY, jobs["spans"].train_file, restaurants),
        "emotions": ("classifier", "macro_f1", MINILM, jobs["several_labels"].train_file, emotions),
        "banking_all": ("classifier", "eval_accuracy", MINILM, banking / "train.csv", banking / "test.csv"),
    }

    def measure(command: str, metric: str, model: str, train_file: Any, eval_file: Any) -> dict[str, Any]:
        with tempfile.TemporaryDirectory() as out:
            files = {"train_file": train_file, "eval_file": eval_file}
            usage = measuring.run(f"run_{command}", init_checkpoint=model, output_dir=out, **files)
            found = dict(line.split(" = ") for line in pathlib.Path(out, "eval_results.txt").read_text().splitlines())
        rival = {name: float(value) for name, value in found.items() if name.startswith("baseline_")}
        return {metric: float(found[metric]), **rival, "step": found["global_step"], "cpu_seconds": usage.cpu_seconds}

    for name in options.jobs or runs:
        print(name, results.of(name, lambda name=name: measure(*runs[name])), flush=True)


def peers(options, results: Results) -> None:
    banking, few = _banking(options)

    def run(peer: str, python: str, train_file: pathlib.Path, **flags: Any) -> None:
        script = pathlib.Path(__file__).parent / "contenders" / "fine_tuners.py"
        files = measuring.arguments(model=MINILM, train_file=train_file, eval_file=banking / "test.csv")
        line = [python, script, peer, *files, *measuring.arguments(**flags)]
        # The allocator's settings that we use help PyTorch too.
        variables = os.environ | {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(4 * 10**9)}

        def measure() -> dict[str, Any]:
            return json.loads(subprocess.check_output(line, env=variables).splitlines()[-1])

        print(name := " ".join([peer, *measuring.arguments(**flags)]), results.of(name, measure), flush=True)

    run("setfit", options.setfit_python or options.peer_python, few, pairs=5)
    run("hugging_face", options.peer_python, banking / "train.csv", rate=PEER_RATES[0], steps=60)
    for rate in PEER_RATES:
        run("hugging_face", options.peer_python, banking / "train.csv", rate=rate, parts=3)


def _banking(options) -> tuple[pathlib.Path, pathlib.Path]:
    """Its folder, and a file of the first 10 rows of each intent."""
    folder, few = options.data / "classification/banking77", options.work_dir / "banking_few.csv"
    header, *rows = suite.table(folder / "train.csv")
    suite.write_rows(few, suite.first_of_each(rows, 10), header)
    return folder, few


def main() -> None:
    parts = {"grid": grid, "scores": scores, "peers": peers}
    parser = measuring.parser(__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--work_dir", type=pathlib.Path, required=True)
    parser.add_argument("--data", type=pathlib.Path, default=os.environ.get("BERT_TF_DATA"))
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--jobs", nargs="+", help="Default: all.")
    parser.add_argument("--peer_python", default=os.environ.get("BERT_TF_PEER_PYTHON"), help="One with transformers.")
    parser.add_argument("--setfit_python", help="One with setfit, if --peer_python lacks it.")
    options = parser.parse_args()
    options.work_dir.mkdir(parents=True, exist_ok=True)
    runtime.tune_for_networks()
    logging.getLogger("bert_tf").setLevel(logging.ERROR)
    parts[options.part](options, Results(options.work_dir))
