# This project's own study: its grids, and miscall's defaults spelled out. See docs/pipeline.md.

# What `dvc repro` runs. Take a preset with: dvc exp run -S 'grid=${presets.paper}'
grid:
  name: default
  runs:
    granite_bfcl: {model: ibm-granite/granite-4.0-350m, benchmark: bfcl, n: 220}
  samples: {}  # runs that get the extra passes; RUN: {}, or with count and temperature
  traces: {}  # runs that get the features of own_features/; RUN: {}
  imports: {}  # scores made elsewhere; RUN: {NAME: {file: PATH, high_means: wrong}}
  branches: {}  # runs whose calls get branches, for repair; RUN: {}, or with forks
  repairs: {}  # runs on which repair is measured; RUN: {}, or with tier
  costs: {}  # runs whose detectors are timed; RUN: {}, or with items
  transfers: {}  # NAME: {train: RUN, test: RUN}
  controls: []  # runs that get the controls
  multiturn: []  # runs that get the analysis of clean and corrupted histories
  drifts: {}  # NAME: {run: RUN, rerun: RUN}
  guards: {}  # NAME: {run: RUN}, and optionally tier, false_alarms, hold_out and start
  pools: {}  # guards for any model; NAME: {runs: [RUN, ...]}, and optionally tier

presets:
  full:  # the published results; hours on two CPU cores
    name: full
    runs:
      granite_acebench: {model: ibm-granite/granite-4.0-350m, benchmark: acebench}
      smollm3_acebench: {model: HuggingFaceTB/SmolLM3-3B, benchmark: acebench, n: 160}
      granite_bfcl_logits: {model: ibm-granite/granite-4.0-350m, benchmark: bfcl, tier: logits}
      granite_live_logits: {model: ibm-granite/granite-4.0-350m, benchmark: bfcl_live, tier: logits}
      granite_multiturn_logits: {model: ibm-granite/granite-4.0-350m, benchmark: bfcl_multiturn, n: 200, corrupt_fraction: 0.3, tier: logits}
      granite_bfcl: {model: ibm-granite/granite-4.0-350m, benchmark: bfcl, n: 220}  # the default grid's run
    branches: {granite_bfcl_logits: {}, granite_live_logits: {}}
    repairs: {granite_bfcl_logits: {tier: logits}, granite_live_logits: {tier: logits}}
    transfers:
      bfcl_to_live: {train: granite_bfcl_logits, test: granite_live_logits}
      live_to_bfcl: {train: granite_live_logits, test: granite_bfcl_logits}
    controls: [granite_acebench]
    multiturn: [granite_multiturn_logits]
    drifts:
      granite_bfcl: {run: granite_bfcl_logits, rerun: granite_bfcl}
    guards:
      granite_bfcl: {run: granite_bfcl_logits, tier: logits}
      granite_live: {run: granite_live_logits, tier: logits}

  bfcl:  # every one-pass detector on the benchmarks where `full` stops at the logits tier
    name: bfcl
    runs:
      granite_bfcl_all: {model: ibm-granite/granite-4.0-350m, benchmark: bfcl}
      granite_live_all: {model: ibm-granite/granite-4.0-350m, benchmark: bfcl_live}
      granite_multiturn_all: {model: ibm-granite/granite-4.0-350m, benchmark: bfcl_multiturn, n: 200, corrupt_fraction: 0.3}
    controls: []
    multiturn: [granite_multiturn_all]

  baselines:  # what costs too much to run on all of `full`; it needs a server, see docs/RESULTS.md
    name: baselines
    runs:
      granite_live_sample: {model: ibm-granite/granite-4.0-350m, benchmark: bfcl_live, n: 220}
      granite_live_served: {model: granite-4.0-350m, endpoint: "http://localhost:8000/v1", benchmark: bfcl_live, n: 220}
    samples: {granite_live_sample: {}}
    branches: {granite_live_sample: {}}
    repairs: {granite_live_sample: {tier: logits}}
    costs: {granite_live_sample: {}}
    controls: []
    multiturn: []
    drifts:
      local_and_served: {run: granite_live_sample, rerun: granite_live_served}

  builtin:  # what the built-in guards are fitted on; `make builtin` copies them into the package
    name: builtin
    runs:
      granite_bfcl_logits: {model: ibm-granite/granite-4.0-350m, benchmark: bfcl, tier: logits}
      granite_live_logits: {model: ibm-granite/granite-4.0-350m, benchmark: bfcl_live, tier: logits}
      granite_multiturn_logits: {model: ibm-granite/granite-4.0-350m, benchmark: bfcl_multiturn, n: 200, corrupt_fraction: 0.3, tier: logits}
      granite_planted: {model: ibm-granite/granite-4.0-350m, benchmark: bfcl_planted, tier: logits}
      granite_live_planted: {model: ibm-granite/granite-4.0-350m, benchmark: bfcl_live_planted, tier: logits}  # in no pool, to test on
      granite_bank: {model: ibm-granite/granite-4.0-350m, benchmark: examples/agents/bank.jsonl, tools: examples/agents/bank_tools.json, tier: logits}
      granite_clinic: {model: ibm-granite/granite-4.0-350m, benchmark: examples/agents/clinic.jsonl, tools: examples/agents/clinic_tools.json, tier: logits}
      granite_office: {model: ibm-granite/granite-4.0-350m, benchmark: examples/agents/office.jsonl, tools: examples/agents/office_tools.json, tier: logits}
      smollm2_360m_bfcl: {model: HuggingFaceTB/SmolLM2-360M-Instruct, benchmark: bfcl, n: 200, tier: logits}
      smollm3_bfcl: {model: HuggingFaceTB/SmolLM3-3B, benchmark: bfcl, n: 64, tier: logits}
    branches: {granite_bfcl_logits: {}, granite_live_logits: {}}  # the other runs teach repair only the edits
    transfers: {}
    controls: []
    multiturn: []
    drifts: {}
    guards: {}
    pools:
      default:
        runs: [
          granite_bfcl_logits, granite_live_logits, granite_multiturn_logits, granite_planted,
          granite_bank, granite_clinic, granite_office, smollm2_360m_bfcl, smollm3_bfcl,
          ]
      default-text:
        tier: floor
        runs: [
          granite_bfcl_logits, granite_live_logits, granite_multiturn_logits, granite_planted,
          granite_bank, granite_clinic, granite_office, smollm2_360m_bfcl, smollm3_bfcl,
          ]

  paper:  # needs a GPU, and access to the gated Llama and Gemma models
    name: paper
    runs:
      llama32_1b_bfcl: {model: meta-llama/Llama-3.2-1B-Instruct, benchmark: bfcl}
      llama32_1b_live: {model: meta-llama/Llama-3.2-1B-Instruct, benchmark: bfcl_live}
      llama32_1b_glaive: {model: meta-llama/Llama-3.2-1B-Instruct, benchmark: glaive}
      llama32_1b_multiturn: {model: meta-llama/Llama-3.2-1B-Instruct, benchmark: bfcl_multiturn, corrupt_fraction: 0.3}
      llama32_3b_bfcl: {model: meta-llama/Llama-3.2-3B-Instruct, benchmark: bfcl}
      llama32_3b_live: {model: meta-llama/Llama-3.2-3B-Instruct, benchmark: bfcl_live}
      llama32_3b_glaive: {model: meta-llama/Llama-3.2-3B-Instruct, benchmark: glaive}
      llama32_3b_multiturn: {model: meta-llama/Llama-3.2-3B-Instruct, benchmark: bfcl_multiturn, corrupt_fraction: 0.3}
      gemma3_1b_bfcl: {model: google/gemma-3-1b-it, benchmark: bfcl}
      gemma3_1b_live: {model: google/gemma-3-1b-it, benchmark: bfcl_live}
      gemma3_1b_glaive: {model: google/gemma-3-1b-it, benchmark: glaive}
      gemma3_1b_multiturn: {model: google/gemma-3-1b-it, benchmark: bfcl_multiturn, corrupt_fraction: 0.3}
      qwen3_1b7_bfcl: {model: Qwen/Qwen3-1.7B, benchmark: bfcl}
      qwen3_1b7_live: {model: Qwen/Qwen3-1.7B, benchmark: bfcl_live}
      qwen3_1b7_glaive: {model: Qwen/Qwen3-1.7B, benchmark: glaive}
      qwen3_1b7_multiturn: {model: Qwen/Qwen3-1.7B, benchmark: bfcl_multiturn, corrupt_fraction: 0.3}
      qwen35_0b8_bfcl: {model: Qwen/Qwen3.5-0.8B, benchmark: bfcl}
      qwen35_0b8_live: {model: Qwen/Qwen3.5-0.8B, benchmark: bfcl_live}
      qwen35_0b8_glaive: {model: Qwen/Qwen3.5-0.8B, benchmark: glaive}
      qwen35_0b8_multiturn: {model: Qwen/Qwen3.5-0.8B, benchmark: bfcl_multiturn, corrupt_fraction: 0.3}
      qwen35_2b_bfcl: {model: Qwen/Qwen3.5-2B, benchmark: bfcl}
      qwen35_2b_live: {model: Qwen/Qwen3.5-2B, benchmark: bfcl_live}
      qwen35_2b_glaive: {model: Qwen/Qwen3.5-2B, benchmark: glaive}
      qwen35_2b_multiturn: {model: Qwen/Qwen3.5-2B, benchmark: bfcl_multiturn, corrupt_fraction: 0.3}
      qwen35_4b_bfcl: {model: Qwen/Qwen3.5-4B, benchmark: bfcl}
      qwen35_4b_live: {model: Qwen/Qwen3.5-4B, benchmark: bfcl_live}
      qwen35_4b_glaive: {model: Qwen/Qwen3.5-4B, benchmark: glaive}
      qwen35_4b_multiturn: {model: Qwen/Qwen3.5-4B, benchmark: bfcl_multiturn, corrupt_fraction: 0.3}
      minicpm5_2b_bfcl: {model: openbmb/MiniCPM5-2B, benchmark: bfcl}
      minicpm5_2b_live: {model: openbmb/MiniCPM5-2B, benchmark: bfcl_live}
      minicpm5_2b_glaive: {model: openbmb/MiniCPM5-2B, benchmark: glaive}
      minicpm5_2b_multiturn: {model: openbmb/MiniCPM5-2B, benchmark: bfcl_multiturn, corrupt_fraction: 0.3}
    transfers:
      llama32_1b_bfcl_to_live: {train: llama32_1b_bfcl, test: llama32_1b_live}
      llama32_1b_live_to_bfcl: {train: llama32_1b_live, test: llama32_1b_bfcl}
      llama32_3b_bfcl_to_live: {train: llama32_3b_bfcl, test: llama32_3b_live}
      llama32_3b_live_to_bfcl: {train: llama32_3b_live, test: llama32_3b_bfcl}
      gemma3_1b_bfcl_to_live: {train: gemma3_1b_bfcl, test: gemma3_1b_live}
      gemma3_1b_live_to_bfcl: {train: gemma3_1b_live, test: gemma3_1b_bfcl}
      qwen3_1b7_bfcl_to_live: {train: qwen3_1b7_bfcl, test: qwen3_1b7_live}
      qwen3_1b7_live_to_bfcl: {train: qwen3_1b7_live, test: qwen3_1b7_bfcl}
      qwen35_0b8_bfcl_to_live: {train: qwen35_0b8_bfcl, test: qwen35_0b8_live}
      qwen35_0b8_live_to_bfcl: {train: qwen35_0b8_live, test: qwen35_0b8_bfcl}
      qwen35_2b_bfcl_to_live: {train: qwen35_2b_bfcl, test: qwen35_2b_live}
      qwen35_2b_live_to_bfcl: {train: qwen35_2b_live, test: qwen35_2b_bfcl}
      qwen35_4b_bfcl_to_live: {train: qwen35_4b_bfcl, test: qwen35_4b_live}
      qwen35_4b_live_to_bfcl: {train: qwen35_4b_live, test: qwen35_4b_bfcl}
      minicpm5_2b_bfcl_to_live: {train: minicpm5_2b_bfcl, test: minicpm5_2b_live}
      minicpm5_2b_live_to_bfcl: {train: minicpm5_2b_live, test: minicpm5_2b_bfcl}
    controls: [
      llama32_1b_bfcl, llama32_3b_bfcl, gemma3_1b_bfcl, qwen3_1b7_bfcl, qwen35_0b8_bfcl, qwen35_2b_bfcl,
      qwen35_4b_bfcl, minicpm5_2b_bfcl,
      ]
    multiturn: [
      llama32_1b_multiturn, llama32_3b_multiturn, gemma3_1b_multiturn, qwen3_1b7_multiturn,
      qwen35_0b8_multiturn, qwen35_2b_multiturn, qwen35_4b_multiturn, minicpm5_2b_multiturn,
      ]
    drifts: {}
    guards: {}

# Known models. A listed revision is the one loaded. Any other hub id or local folder works too.
models:
  - {id: ibm-granite/granite-4.0-350m, revision: bd8a1497065c0d6ba1ef19af6b0d2b14bacf71c2}
  - {id: HuggingFaceTB/SmolLM2-1.7B-Instruct, revision: 31b70e2e869a7173562077fd711b654946d38674}
  - {id: HuggingFaceTB/SmolLM2-360M-Instruct, revision: a10cc1512eabd3dde888204e902eca88bddb4951}
  - {id: HuggingFaceTB/SmolLM3-3B, revision: fcdab600285a1a9288ed2b08a38e2499bb9cca79}
  - {id: meta-llama/Llama-3.2-1B-Instruct}
  - {id: meta-llama/Llama-3.2-3B-Instruct}
  - {id: google/gemma-3-1b-it}
  - {id: Qwen/Qwen3-1.7B}
  - {id: Qwen/Qwen3.5-0.8B}
  - {id: Qwen/Qwen3.5-2B}
  - {id: Qwen/Qwen3.5-4B}
  - {id: openbmb/MiniCPM5-2B}

sources:
  bfcl:  # downloaded with pip, and never installed
    requirement: bfcl-eval==2026.3.23
    sha256: 3bb6dfa5f0c68ad403c9ec50b00db2bb3b4cc9b38ab1ff33f48fe30d853d3a0a
  glaive: {dataset: glaiveai/glaive-function-calling-v2, file: glaive-function-calling-v2.json, revision: main}
  acebench:  # one hash covers the rows of all the files that are read
    url: https://raw.githubusercontent.com/chenchen0103/ACEBench/56dd66cf6439b0d9655ee1b353e4cd745c6f664e
    sha256: 181490862cd9b95967f3d6301ac83653476acd08afd51edc6e2af11e78f37ac1

# Each BFCL benchmark is the first so many questions (conversations, for multi-turn) of each category.
benchmarks:
  sample_seed: 0  # draws a run's `n` items, and the histories to corrupt
  bfcl: {simple_python: 300, multiple: 200, parallel: 100, parallel_multiple: 100, irrelevance: 150}
  bfcl_live: {live_simple: 250, live_multiple: 350, live_parallel: 15, live_parallel_multiple: 23, live_irrelevance: 200}
  bfcl_multiturn: {multi_turn_base: 200, multi_turn_miss_param: 200, multi_turn_miss_func: 200}
  bfcl_planted: {simple_python: 200}  # these two take questions from the end of a category
  bfcl_live_planted: {live_multiple: 200}

extract:
  max_new_tokens: 256
  max_prompt_tokens: 32000  # longer prompts are left out, and counted
  template_date: "2026-01-01"  # for chat templates that print today's date
  thinking: false  # let the model think before it answers; raise max_new_tokens with it
  seed: 0
  device: auto  # auto, cpu, cuda, or spread over every GPU and the host
  dtype: auto  # auto is bfloat16, or float32 on a CPU with no bfloat16 instructions
  batch_tokens: auto  # rows x (longest prompt + max_new_tokens) of one batch; auto fits the device
  reuse_prefixes: true  # compute a prefix that prompts share once
  draft_tokens: 8  # most tokens guessed from the text so far and checked in one step; 0 is off
  residual_depths: 8  # evenly spaced blocks whose residual states are kept
  token_level_depth: 0.7  # one more kept block, as a share of the depth
  max_graph_tokens: 3072  # whole-sequence graphs are missing above this length
  profile_eigenvalues: 16  # kept from each end of a head-averaged spectrum
  top_in_degrees: 100  # kept per head for lapeigvals and sink_probe
  rivals: 3  # runner-up tokens kept per step

# How extraction is spread over processes. It never changes the result.
ranks:
  per_node: 1
  nodes: 1
  rendezvous: null  # host:port of the first node, when there are several

# How a run's requests reach a server. It reruns nothing.
endpoint:
  concurrency: 8  # requests in flight
  retries: 5  # after a lost connection, HTTP 408, 429 or 5xx
  timeout: 600.0  # seconds to wait for one reply
  max_left_out: 0.1  # the run stops if a greater share gets no usable reply

infer:
  draws: 2000  # per split seed
  unit: tool  # what is resampled: tool, or item (too narrow when tools are large)
  seed: 0
  level: 0.95
  power_floor: 30  # a run with fewer items in its smaller class gets a dagger, and joins no aggregate
  frontier: [mean_logprob, per_head, lapeigvals, token_role]  # each is set against the strongest floor
  contrasts:  # first minus second; Holm corrects within each family. Fix them before seeing results.
    protocol:
      - [per_head, lapeigvals]
      - [per_head, layer_spectra]
      - [lapeigvals, layer_spectra]
      - [token_role, per_head]
      - [token_role, lapeigvals]
      - [per_head, surface]
      - [lapeigvals, surface]
      - [token_role, surface]
      - [token_role, mean_logprob]
    fused:
      - [fused, mean_logprob]
      - [fused, per_head]
      - [fused, lapeigvals]
      - [fused, token_role]
    baselines:
      - [fused, fused_text]
      - [fused, sum_logprob]
      - [fused, meaningful_logprob]
      - [fused, confidence_probe]
      - [fused, p_true]
      - [fused, self_consistency]
      - [fused, semantic_entropy]

report:
  beside_frontier: [fused]  # also in the headline table and the ROC figure, if they ran
  developed_on:  # a detector's figures on these benchmarks are marked as development figures
    fused: [bfcl, bfcl_live, bfcl_multiturn, bfcl_planted]
    fused_text: [bfcl, bfcl_live, bfcl_multiturn, bfcl_planted]
    fused_logits: [bfcl, bfcl_live, bfcl_multiturn, bfcl_planted]
    fused_attention: [bfcl, bfcl_live, bfcl_multiturn, bfcl_planted]
    repair: [bfcl, bfcl_live]
  longest_message: 4000  # characters of one message of a request that the item browser keeps
  publish_own_data: false  # put your own requests, gold and outputs into reports/, which git tracks

evaluate:
  detectors: all  # or a list of names from `miscall detectors`
  folds: 5  # no tool is in two
  seeds: [42, 43, 44, 45, 46]  # each deals the tools into folds anew
  validation_share: 0.2  # of a fold's training tools; settings are chosen on them
  train_on: call_expected  # call_expected, semantic or all
  false_alarms: 0.05  # where recall is read
  min_mode_items: 20  # a rarer failure mode gets no AUC of its own

# The detectors' features, and how they learn. Of a list, validation AUC picks one; ties go to the smaller.
probes:
  c: [0.01, 0.1, 1, 10]  # inverse strength of the L2 penalty
  top_k: [5, 10, 25, 50, 100]  # in-degrees per head, for lapeigvals and sink_probe
  text_judge: {longest_ngram: 4, buckets: 2048}  # character n-grams, from pairs up, are hashed into buckets
  confidence: {lowest: 5, unsure_below: 0.5}  # tokens in lowest_k_logprob; probability for unsure_share
  gram_spectrum: {shares: 8, logs: 10}  # how many top eigenvalues give their share, and their mean logarithm
  lapeigvals: {components: 512, c: 1}
  trees: {count: 60, depth: 3, learning_rate: 0.1, bins: 32}
  mlp: {units: 512, dropout: 0.1, max_inputs: 1024}
  adam: {learning_rate: 0.001, weight_decay: 0.01, batch: 64, max_epochs: 60, patience: 8}
  fused:
    penalty: 4  # pulls each cue's weight towards its prior
    shrinkage: 1  # ridge penalty of its probes, per column
    inner_folds: 5
    min_gain: 3  # in held-out log-likelihood, for a probe of the whole output to join

# What `miscall fit` aims at, unless its options or the grid say otherwise.
guard:
  tier: residual  # the highest that it may read: floor, logits, attention or residual
  false_alarms: 0.05  # the share of right calls that may be flagged
  hold_out: auto  # tools or conversations; auto is tools, if the calls are spread over enough
  repair_tokens: 1.0  # the tokens of branches, as a share of those of the calls
  fixed_per_broken: 4.0  # how many calls repair must fix for each one that it breaks

controls:
  seeds: 2  # the first so many of evaluate.seeds
  label_shares: [0.05, 0.1, 0.2, 0.4, 1.0]  # of the wrong calls in training
  label_detectors: [confidence_probe, per_head, lapeigvals, token_role]

multiturn:
  detectors: [surface, mean_logprob, confidence_probe, per_head, lapeigvals, token_role]
