# Every constant of the protocol. An unknown key is an error. See docs/pipeline.md.

# What `dvc repro` runs. Take a preset with: dvc exp run -S 'grid=${presets.paper}'
grid:
  name: default
  runs:
    granite_bfcl: {model: ibm-granite/granite-4.0-350m, benchmark: bfcl, n: 300}
  transfers: {}
  guards: {}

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
