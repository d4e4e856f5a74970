"""Train, evaluate, predict and export, for every task family. A stage that does not apply changes nothing."""

from typing import Any

from bert_tf.config.runs import FineTuningConfig
from bert_tf.data.reader import Reader
from bert_tf.workflows import (
    baselines,
    calibration,
    class_weights,
    default_models,
    distillation,
    indexing,
    label_changes,
    mining,
    outputs,
    planning,
    recipe,
    run_folder,
    score_scale,
    search_scores,
    task_data,
    trained_models,
    trials,
    zero_shot,
)
from bert_tf.workflows.prediction import AnyFamily
from bert_tf.workflows.result import Result
from bert_tf.workflows.workspace import Workspace


def fine_tune(config: FineTuningConfig, family: AnyFamily, reader: Reader[Any]) -> Result:
    stages = config.choose_stages(reader.has)
    config = trained_models.with_first_member(config)
    workspace = Workspace(config)
    config = recipe.choose(workspace)
    if zero_shot.is_meant(workspace, reader, stages):
        return zero_shot.run(workspace, family, reader, stages)
    config = indexing.choose_model(workspace, "train" in stages)
    config = default_models.choose(workspace, family, reader, stages)
    model = trained_models.initial_model(config, workspace, family, stages)
    teacher = distillation.open_teacher(config, family, stages)

    data = task_data.read(workspace, family, reader, stages, model, teacher)
    config, data = task_data.settle(workspace, family, model, data)
    files = outputs.destinations(config, data)
    workspace.check_names(run_folder.names_of_fine_tuning(config, family, stages, data))
    indexing.check(config, workspace, model, data)
    reranker = search_scores.open_reranker(config, data)
    if config.mine_negatives:
        data = mining.mine(data, config, workspace, model)

    if "train" not in stages:
        predictor = trained_models.answering(config, workspace, family, model, data, indexing.sample(config))
        with workspace.in_use():
            outcome = trained_models.evaluate(config, predictor, model, data)
            outcome = calibration.calibrate(outcome, data, config.confidence)
            verdict = search_scores.add(baselines.Verdict(), outcome, workspace, data, reranker)
            result = outputs.write(config, workspace, data, outcome, files, verdict)
            return indexing.write(result, workspace, outcome, model)

    plan = planning.prepare(config, workspace, family, model, data)
    plan = class_weights.apply(plan)
    plan, lesson = distillation.prepare(plan, teacher)
    plan = score_scale.choose(plan)
    if config.dry_run:
        return Result(config.output_dir, estimate=plan.estimate.summary())
    plan.estimate.check_memory()

    with workspace.in_use():  # Nothing is replaced before this.
        planning.claim(plan)
        plan = distillation.teach(plan, lesson)
        plan, scale = score_scale.standardise(plan)
        label_changes.imprint(plan.initial_model, plan.task, plan.table, plan.added_labels)
        outcome = trials.run(plan, scale)
        outcome = calibration.calibrate(outcome, data, config.confidence)
        outcome = distillation.compare(outcome, plan, lesson)
        verdict = search_scores.add(baselines.judge(outcome, plan), outcome, workspace, data, reranker)
        result = outputs.write(config, workspace, data, outcome, files, verdict)
        return indexing.write(result, workspace, outcome, model)
