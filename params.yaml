# Every constant of the protocol. An unknown key is an error. See docs/pipeline.md.

# What `dvc repro` runs. Take a preset with: dvc exp run -S 'grid=${presets.paper}'
grid:
  name: default
  runs:
    granite_bfcl: {model: ibm-granite/granite-4.0-350m, benchmark: bfcl, n: 300}
  transfers: {}  # NAME: {train: RUN, test: RUN}
  controls: []  # runs that get the controls
  multiturn: []  # runs that get the analysis of clean and corrupted histories
  drifts: {}  # NAME: {run: RUN, rerun: RUN}
  guards: {}  # NAME: {run: RUN}, and optionally tier and false_alarms

presets: {}

# Known models. A listed revision is the one loaded. Any other hub id or local folder works too.
models:
  - {id: ibm-granite/granite-4.0-350m, revision: bd8a1497065c0d6ba1ef19af6b0d2b14bacf71c2}
  - {id: HuggingFaceTB/SmolLM2-1.7B-Instruct}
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

# Each BFCL benchmark is the first so many questions (conversations, for multi-turn) of each category.
benchmarks:
  sample_seed: 0  # draws a run's `n` items, and the histories to corrupt
  bfcl: {simple_python: 300, multiple: 200, parallel: 100, parallel_multiple: 100, irrelevance: 150}
  bfcl_live: {live_simple: 250, live_multiple: 350, live_parallel: 15, live_parallel_multiple: 23, live_irrelevance: 200}
  bfcl_multiturn: {multi_turn_base: 200, multi_turn_miss_param: 200, multi_turn_miss_func: 200}

extract:
  max_new_tokens: 256
  max_prompt_tokens: 32000  # longer prompts are left out, and counted
  template_date: "2026-01-01"  # for chat templates that print today's date
  seed: 0
  device: auto  # auto, cpu or cuda
  dtype: auto  # auto is bfloat16, or float32 on a CPU with no bfloat16 instructions
  batch_tokens: auto  # rows x (longest prompt + max_new_tokens) of one batch; auto fits the device
  reuse_prefixes: true  # compute a prefix that prompts share once
  draft_tokens: 8  # most tokens guessed from the text so far and checked in one step; 0 is off
  residual_depths: 8  # evenly spaced blocks whose residual states are kept
  token_level_depth: 0.7  # one more kept block, as a share of the depth
  max_graph_tokens: 1500  # whole-sequence graphs are missing above this length
  profile_eigenvalues: 16  # kept from each end of a head-averaged spectrum
  top_in_degrees: 100  # kept per head for lapeigvals and sink_probe
  rivals: 3  # runner-up tokens kept per step

# How extraction is spread over processes. It never changes the result.
ranks:
  per_node: 1
  nodes: 1
  rendezvous: null  # host:port of the first node, when there are several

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

report:
  developed_on: {fused: [bfcl]}  # a detector's figures on these benchmarks are marked as development figures
