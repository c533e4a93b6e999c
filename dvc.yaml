# Wiring only: what runs is the `grid` of params.yaml. See docs/pipeline.md.
#
# Each stage lists its data, then the code that it imports, since DVC does not follow imports. The report
# cannot list files run by run, so it depends on receipts: hashes of what the stages before it read and wrote.

stages:
  fetch:
    cmd: python src/stage.py
    params: [grid.runs, sources]
    deps: [
      src/stage.py, src/miscall/__init__.py, src/miscall/errors.py, src/miscall/files.py, src/miscall/lock.py,
      src/miscall/study.py, src/miscall/benchmarks/__init__.py, src/miscall/benchmarks/catalog.py,
      src/miscall/benchmarks/sources.py, src/miscall/params/__init__.py, src/miscall/params/grid.py,
      src/miscall/params/run.py, src/miscall/params/sources.py, src/miscall/stages/__init__.py,
      src/miscall/stages/fetch.py,
      ]
    outs: [data/sources]

  prepare:
    foreach: ${grid.runs}
    do:
      cmd: python src/stage.py
      params: ["grid.runs.${key}", benchmarks, models, sources]
      deps: [
        data/sources, data/own,
        src/stage.py, src/miscall/__init__.py, src/miscall/errors.py, src/miscall/files.py,
        src/miscall/items.py, src/miscall/lock.py, src/miscall/request.py, src/miscall/study.py,
        src/miscall/benchmarks, src/miscall/calls/__init__.py, src/miscall/calls/gold.py,
        src/miscall/calls/output.py, src/miscall/calls/schema.py, src/miscall/calls/values.py,
        src/miscall/params/__init__.py, src/miscall/params/benchmarks.py, src/miscall/params/grid.py,
        src/miscall/params/run.py, src/miscall/params/sources.py, src/miscall/stages/__init__.py,
        src/miscall/stages/prepare.py,
        ]
      outs: [
        "data/items/${key}.jsonl", "data/runs/${key}/spec.json", "data/runs/${key}/requests.sha256",
        "data/runs/${key}/items_left_out.json",
        ]

  extract:
    foreach: ${grid.runs}
    do:
      cmd: python src/stage.py
      params: [extract]
      deps: [
        "data/runs/${key}/spec.json", "data/runs/${key}/requests.sha256",
        src/stage.py, src/miscall/__init__.py, src/miscall/errors.py, src/miscall/files.py,
        src/miscall/lock.py, src/miscall/request.py, src/miscall/store.py, src/miscall/study.py,
        src/miscall/capture, src/miscall/params/__init__.py, src/miscall/params/extract.py,
        src/miscall/params/run.py, src/miscall/stages/__init__.py, src/miscall/stages/extract.py,
        ]
      outs: ["data/generations/${key}.jsonl", "features/${key}.h5", "data/runs/${key}/run_meta.json"]

  label:
    foreach: ${grid.runs}
    do:
      cmd: python src/stage.py
      deps: [
        "data/items/${key}.jsonl", "data/generations/${key}.jsonl",
        src/stage.py, src/miscall/__init__.py, src/miscall/errors.py, src/miscall/files.py,
        src/miscall/items.py, src/miscall/lock.py, src/miscall/request.py, src/miscall/study.py,
        src/miscall/calls/__init__.py, src/miscall/calls/grading.py, src/miscall/calls/json_calls.py,
        src/miscall/calls/labels.py, src/miscall/calls/literals.py, src/miscall/calls/matching.py,
        src/miscall/calls/output.py, src/miscall/calls/parser.py, src/miscall/calls/python_calls.py,
        src/miscall/calls/schema.py, src/miscall/calls/values.py, src/miscall/calls/xml_calls.py,
        src/miscall/params/__init__.py, src/miscall/stages/__init__.py, src/miscall/stages/label.py,
        ]
      outs: ["data/labels/${key}.jsonl"]

  evaluate:
    foreach: ${grid.runs}
    do:
      cmd: python src/stage.py
      params: [evaluate, probes]
      deps: [
        "data/items/${key}.jsonl", "data/generations/${key}.jsonl", "data/labels/${key}.jsonl",
        "features/${key}.h5", "data/runs/${key}/spec.json", "data/runs/${key}/items_left_out.json",
        src/stage.py, src/miscall/__init__.py, src/miscall/errors.py, src/miscall/files.py,
        src/miscall/items.py, src/miscall/lock.py, src/miscall/request.py, src/miscall/store.py,
        src/miscall/study.py, src/miscall/calls/__init__.py, src/miscall/calls/json_calls.py,
        src/miscall/calls/labels.py, src/miscall/calls/literals.py, src/miscall/calls/output.py,
        src/miscall/calls/parser.py, src/miscall/calls/python_calls.py, src/miscall/calls/schema.py,
        src/miscall/calls/xml_calls.py, src/miscall/detectors/__init__.py, src/miscall/detectors/attention.py,
        src/miscall/detectors/detector.py, src/miscall/detectors/floor.py, src/miscall/detectors/logits.py,
        src/miscall/detectors/panel.py, src/miscall/detectors/residual.py, src/miscall/detectors/view.py,
        src/miscall/params/__init__.py, src/miscall/params/evaluate.py, src/miscall/params/probes.py,
        src/miscall/protocol/__init__.py, src/miscall/protocol/auc.py, src/miscall/protocol/crossfit.py,
        src/miscall/protocol/folds.py, src/miscall/protocol/results.py, src/miscall/protocol/scores.py,
        src/miscall/protocol/summary.py, src/miscall/stages/__init__.py, src/miscall/stages/_labelled.py,
        src/miscall/stages/_panel.py, src/miscall/stages/evaluate.py, src/miscall/detectors/fused/__init__.py,
        src/miscall/detectors/fused/cues.py, src/miscall/detectors/fused/decisions.py,
        src/miscall/detectors/fused/detector.py, src/miscall/detectors/fused/grounding.py,
        src/miscall/detectors/fused/learner.py, src/miscall/detectors/fused/model.py,
        src/miscall/detectors/fused/noisy_or.py, src/miscall/detectors/fused/ridge.py,
        src/miscall/detectors/learners/__init__.py, src/miscall/detectors/learners/descent.py,
        src/miscall/detectors/learners/linear.py, src/miscall/detectors/learners/logistic.py,
        src/miscall/detectors/learners/trees.py,
        ]
      outs: [
        "data/runs/${key}/scores.npz", "data/runs/${key}/results.json", "data/receipts/evaluate-${key}.json",
        ]

  infer:
    foreach: ${grid.runs}
    do:
      cmd: python src/stage.py
      params: [infer]
      deps: [
        "data/runs/${key}/scores.npz", "data/runs/${key}/results.json",
        src/stage.py, src/miscall/__init__.py, src/miscall/errors.py, src/miscall/files.py,
        src/miscall/lock.py, src/miscall/study.py, src/miscall/params/__init__.py,
        src/miscall/params/infer.py, src/miscall/protocol/__init__.py, src/miscall/protocol/auc.py,
        src/miscall/protocol/bootstrap.py, src/miscall/protocol/inference.py, src/miscall/protocol/paired.py,
        src/miscall/protocol/results.py, src/miscall/protocol/scores.py, src/miscall/protocol/summary.py,
        src/miscall/stages/__init__.py, src/miscall/stages/infer.py,
        ]
      outs: [
        "data/runs/${key}/paired.json", "data/runs/${key}/fold_diag.json", "data/runs/${key}/draws.npz",
        "data/receipts/infer-${key}.json",
        ]
      metrics:
        - metrics/${key}/auc: {cache: false}
        - metrics/${key}/contrasts: {cache: false}
      plots:
        - metrics/${key}/roc.csv: {cache: false, template: .dvc/plots/roc.json, x: false_alarms, y: recall}

  transfer:
    foreach: ${grid.transfers}
    do:
      cmd: python src/stage.py
      params: ["grid.transfers.${key}", evaluate, probes]
      deps: [
        "data/items/${item.train}.jsonl", "data/generations/${item.train}.jsonl",
        "data/labels/${item.train}.jsonl", "features/${item.train}.h5", "data/runs/${item.train}/spec.json",
        "data/items/${item.test}.jsonl", "data/generations/${item.test}.jsonl",
        "data/labels/${item.test}.jsonl", "features/${item.test}.h5", "data/runs/${item.test}/spec.json",
        src/stage.py, src/miscall/__init__.py, src/miscall/errors.py, src/miscall/files.py,
        src/miscall/items.py, src/miscall/lock.py, src/miscall/request.py, src/miscall/store.py,
        src/miscall/study.py, src/miscall/calls/__init__.py, src/miscall/calls/json_calls.py,
        src/miscall/calls/labels.py, src/miscall/calls/literals.py, src/miscall/calls/output.py,
        src/miscall/calls/parser.py, src/miscall/calls/python_calls.py, src/miscall/calls/schema.py,
        src/miscall/calls/xml_calls.py, src/miscall/detectors/__init__.py, src/miscall/detectors/attention.py,
        src/miscall/detectors/detector.py, src/miscall/detectors/floor.py, src/miscall/detectors/logits.py,
        src/miscall/detectors/panel.py, src/miscall/detectors/residual.py, src/miscall/detectors/view.py,
        src/miscall/params/__init__.py, src/miscall/params/evaluate.py, src/miscall/params/grid.py,
        src/miscall/params/probes.py, src/miscall/params/run.py, src/miscall/protocol/__init__.py,
        src/miscall/protocol/auc.py, src/miscall/protocol/crossfit.py, src/miscall/protocol/folds.py,
        src/miscall/protocol/results.py, src/miscall/protocol/scores.py, src/miscall/protocol/summary.py,
        src/miscall/stages/__init__.py, src/miscall/stages/_labelled.py, src/miscall/stages/_panel.py,
        src/miscall/stages/transfer.py, src/miscall/detectors/fused/__init__.py,
        src/miscall/detectors/fused/cues.py, src/miscall/detectors/fused/decisions.py,
        src/miscall/detectors/fused/detector.py, src/miscall/detectors/fused/grounding.py,
        src/miscall/detectors/fused/learner.py, src/miscall/detectors/fused/model.py,
        src/miscall/detectors/fused/noisy_or.py, src/miscall/detectors/fused/ridge.py,
        src/miscall/detectors/learners/__init__.py, src/miscall/detectors/learners/descent.py,
        src/miscall/detectors/learners/linear.py, src/miscall/detectors/learners/logistic.py,
        src/miscall/detectors/learners/trees.py,
        ]
      outs: ["data/transfers/${key}", "data/receipts/transfer-${key}.json"]

  controls:
    foreach: ${grid.controls}
    do:
      cmd: python src/stage.py
      params: [controls, evaluate, probes]
      deps: [
        "data/items/${item}.jsonl", "data/generations/${item}.jsonl", "data/labels/${item}.jsonl",
        "features/${item}.h5",
        src/stage.py, src/miscall/__init__.py, src/miscall/errors.py, src/miscall/files.py,
        src/miscall/items.py, src/miscall/lock.py, src/miscall/request.py, src/miscall/store.py,
        src/miscall/study.py, src/miscall/calls/__init__.py, src/miscall/calls/json_calls.py,
        src/miscall/calls/labels.py, src/miscall/calls/literals.py, src/miscall/calls/output.py,
        src/miscall/calls/parser.py, src/miscall/calls/python_calls.py, src/miscall/calls/schema.py,
        src/miscall/calls/xml_calls.py, src/miscall/detectors/__init__.py, src/miscall/detectors/attention.py,
        src/miscall/detectors/detector.py, src/miscall/detectors/floor.py, src/miscall/detectors/logits.py,
        src/miscall/detectors/panel.py, src/miscall/detectors/residual.py, src/miscall/detectors/view.py,
        src/miscall/params/__init__.py, src/miscall/params/controls.py, src/miscall/params/evaluate.py,
        src/miscall/params/probes.py, src/miscall/protocol/__init__.py, src/miscall/protocol/auc.py,
        src/miscall/protocol/controls.py, src/miscall/protocol/crossfit.py, src/miscall/protocol/folds.py,
        src/miscall/protocol/results.py, src/miscall/protocol/scores.py, src/miscall/protocol/summary.py,
        src/miscall/stages/__init__.py, src/miscall/stages/_labelled.py, src/miscall/stages/_panel.py,
        src/miscall/stages/controls.py, src/miscall/detectors/fused/__init__.py,
        src/miscall/detectors/fused/cues.py, src/miscall/detectors/fused/decisions.py,
        src/miscall/detectors/fused/detector.py, src/miscall/detectors/fused/grounding.py,
        src/miscall/detectors/fused/learner.py, src/miscall/detectors/fused/model.py,
        src/miscall/detectors/fused/noisy_or.py, src/miscall/detectors/fused/ridge.py,
        src/miscall/detectors/learners/__init__.py, src/miscall/detectors/learners/descent.py,
        src/miscall/detectors/learners/linear.py, src/miscall/detectors/learners/logistic.py,
        src/miscall/detectors/learners/trees.py,
        ]
      outs: ["data/runs/${item}/controls.json", "data/receipts/controls-${item}.json"]

  multiturn:
    foreach: ${grid.multiturn}
    do:
      cmd: python src/stage.py
      params: [multiturn, evaluate, probes]
      deps: [
        "data/items/${item}.jsonl", "data/generations/${item}.jsonl", "data/labels/${item}.jsonl",
        "features/${item}.h5",
        src/stage.py, src/miscall/__init__.py, src/miscall/errors.py, src/miscall/files.py,
        src/miscall/items.py, src/miscall/lock.py, src/miscall/request.py, src/miscall/store.py,
        src/miscall/study.py, src/miscall/calls/__init__.py, src/miscall/calls/json_calls.py,
        src/miscall/calls/labels.py, src/miscall/calls/literals.py, src/miscall/calls/output.py,
        src/miscall/calls/parser.py, src/miscall/calls/python_calls.py, src/miscall/calls/schema.py,
        src/miscall/calls/xml_calls.py, src/miscall/detectors/__init__.py, src/miscall/detectors/attention.py,
        src/miscall/detectors/detector.py, src/miscall/detectors/floor.py, src/miscall/detectors/logits.py,
        src/miscall/detectors/panel.py, src/miscall/detectors/residual.py, src/miscall/detectors/view.py,
        src/miscall/params/__init__.py, src/miscall/params/evaluate.py, src/miscall/params/multiturn.py,
        src/miscall/params/probes.py, src/miscall/protocol/__init__.py, src/miscall/protocol/auc.py,
        src/miscall/protocol/crossfit.py, src/miscall/protocol/folds.py, src/miscall/protocol/results.py,
        src/miscall/protocol/scores.py, src/miscall/protocol/summary.py, src/miscall/stages/__init__.py,
        src/miscall/stages/_labelled.py, src/miscall/stages/_panel.py, src/miscall/stages/multiturn.py,
        src/miscall/detectors/fused/__init__.py, src/miscall/detectors/fused/cues.py,
        src/miscall/detectors/fused/decisions.py, src/miscall/detectors/fused/detector.py,
        src/miscall/detectors/fused/grounding.py, src/miscall/detectors/fused/learner.py,
        src/miscall/detectors/fused/model.py, src/miscall/detectors/fused/noisy_or.py,
        src/miscall/detectors/fused/ridge.py, src/miscall/detectors/learners/__init__.py,
        src/miscall/detectors/learners/descent.py, src/miscall/detectors/learners/linear.py,
        src/miscall/detectors/learners/logistic.py, src/miscall/detectors/learners/trees.py,
        ]
      outs: ["data/runs/${item}/multiturn.json", "data/receipts/multiturn-${item}.json"]

  drift:
    foreach: ${grid.drifts}
    do:
      cmd: python src/stage.py
      params: ["grid.drifts.${key}", evaluate, probes]
      deps: [
        "data/items/${item.run}.jsonl", "data/generations/${item.run}.jsonl", "data/labels/${item.run}.jsonl",
        "features/${item.run}.h5", "data/items/${item.rerun}.jsonl", "data/generations/${item.rerun}.jsonl",
        "data/labels/${item.rerun}.jsonl", "features/${item.rerun}.h5",
        src/stage.py, src/miscall/__init__.py, src/miscall/errors.py, src/miscall/files.py,
        src/miscall/items.py, src/miscall/lock.py, src/miscall/request.py, src/miscall/store.py,
        src/miscall/study.py, src/miscall/calls/__init__.py, src/miscall/calls/json_calls.py,
        src/miscall/calls/labels.py, src/miscall/calls/literals.py, src/miscall/calls/output.py,
        src/miscall/calls/parser.py, src/miscall/calls/python_calls.py, src/miscall/calls/schema.py,
        src/miscall/calls/xml_calls.py, src/miscall/detectors/__init__.py, src/miscall/detectors/attention.py,
        src/miscall/detectors/detector.py, src/miscall/detectors/floor.py, src/miscall/detectors/logits.py,
        src/miscall/detectors/panel.py, src/miscall/detectors/residual.py, src/miscall/detectors/view.py,
        src/miscall/params/__init__.py, src/miscall/params/evaluate.py, src/miscall/params/grid.py,
        src/miscall/params/probes.py, src/miscall/params/run.py, src/miscall/protocol/__init__.py,
        src/miscall/protocol/auc.py, src/miscall/protocol/crossfit.py, src/miscall/protocol/folds.py,
        src/miscall/protocol/paired.py, src/miscall/protocol/results.py, src/miscall/protocol/scores.py,
        src/miscall/protocol/summary.py, src/miscall/stages/__init__.py, src/miscall/stages/_labelled.py,
        src/miscall/stages/_panel.py, src/miscall/stages/drift.py, src/miscall/detectors/fused/__init__.py,
        src/miscall/detectors/fused/cues.py, src/miscall/detectors/fused/decisions.py,
        src/miscall/detectors/fused/detector.py, src/miscall/detectors/fused/grounding.py,
        src/miscall/detectors/fused/learner.py, src/miscall/detectors/fused/model.py,
        src/miscall/detectors/fused/noisy_or.py, src/miscall/detectors/fused/ridge.py,
        src/miscall/detectors/learners/__init__.py, src/miscall/detectors/learners/descent.py,
        src/miscall/detectors/learners/linear.py, src/miscall/detectors/learners/logistic.py,
        src/miscall/detectors/learners/trees.py,
        ]
      outs: ["data/drifts/${key}.json", "data/receipts/drift-${key}.json"]

  fit:
    foreach: ${grid.guards}
    do:
      cmd: python src/stage.py
      params: ["grid.guards.${key}", guard, probes.fused, evaluate.folds, evaluate.seeds, infer.power_floor]
      deps: [
        "data/items/${item.run}.jsonl", "data/generations/${item.run}.jsonl", "data/labels/${item.run}.jsonl",
        "features/${item.run}.h5",
        src/stage.py, src/miscall/__init__.py, src/miscall/errors.py, src/miscall/files.py,
        src/miscall/items.py, src/miscall/lock.py, src/miscall/request.py, src/miscall/store.py,
        src/miscall/study.py, src/miscall/benchmarks/__init__.py, src/miscall/benchmarks/chat.py,
        src/miscall/calls/__init__.py, src/miscall/calls/json_calls.py, src/miscall/calls/labels.py,
        src/miscall/calls/literals.py, src/miscall/calls/output.py, src/miscall/calls/parser.py,
        src/miscall/calls/python_calls.py, src/miscall/calls/schema.py, src/miscall/calls/xml_calls.py,
        src/miscall/detectors/__init__.py, src/miscall/detectors/attention.py,
        src/miscall/detectors/detector.py, src/miscall/detectors/logits.py, src/miscall/detectors/residual.py,
        src/miscall/detectors/view.py, src/miscall/guard/__init__.py, src/miscall/guard/card.py,
        src/miscall/guard/judge.py, src/miscall/guard/layout.py, src/miscall/guard/performance.py,
        src/miscall/guard/training.py, src/miscall/guard/verdict.py, src/miscall/params/__init__.py,
        src/miscall/params/evaluate.py, src/miscall/params/grid.py, src/miscall/params/guard.py,
        src/miscall/params/infer.py, src/miscall/params/probes.py, src/miscall/params/run.py,
        src/miscall/protocol/__init__.py, src/miscall/protocol/auc.py, src/miscall/protocol/crossfit.py,
        src/miscall/protocol/folds.py, src/miscall/protocol/results.py, src/miscall/protocol/summary.py,
        src/miscall/stages/__init__.py, src/miscall/stages/_labelled.py, src/miscall/stages/fit.py,
        src/miscall/detectors/fused/__init__.py, src/miscall/detectors/fused/cues.py,
        src/miscall/detectors/fused/decisions.py, src/miscall/detectors/fused/detector.py,
        src/miscall/detectors/fused/grounding.py, src/miscall/detectors/fused/learner.py,
        src/miscall/detectors/fused/model.py, src/miscall/detectors/fused/noisy_or.py,
        src/miscall/detectors/fused/ridge.py, src/miscall/detectors/learners/__init__.py,
        src/miscall/detectors/learners/descent.py, src/miscall/detectors/learners/linear.py,
        src/miscall/detectors/learners/logistic.py, src/miscall/detectors/learners/trees.py,
        ]
      outs: ["guards/${key}", "data/receipts/fit-${key}.json"]

  report:
    cmd: python src/stage.py
    params: [grid, report]
    deps: [
      data/receipts,
      src/stage.py, src/miscall/__init__.py, src/miscall/errors.py, src/miscall/files.py,
      src/miscall/items.py, src/miscall/lock.py, src/miscall/request.py, src/miscall/store.py,
      src/miscall/study.py, src/miscall/report, src/miscall/calls/__init__.py, src/miscall/calls/labels.py,
      src/miscall/guard/__init__.py, src/miscall/guard/card.py, src/miscall/params/__init__.py,
      src/miscall/params/grid.py, src/miscall/params/report.py, src/miscall/params/run.py,
      src/miscall/protocol/__init__.py, src/miscall/protocol/auc.py, src/miscall/protocol/bootstrap.py,
      src/miscall/protocol/inference.py, src/miscall/protocol/paired.py, src/miscall/protocol/results.py,
      src/miscall/protocol/scores.py, src/miscall/protocol/summary.py, src/miscall/stages/__init__.py,
      src/miscall/stages/report.py,
      ]
    outs:
      - reports/${grid.name}: {cache: false}
