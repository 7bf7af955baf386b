title: e-SNLI, small
description: >-
  Can a probe write, from a frozen model's states, why a caption entails or contradicts a hypothesis or does neither?
  It learns from e-SNLI's dev set, and is tested on 2,000 pairs of its test set.
kind: explanation
homepage: https://github.com/OanaMariaCamburu/e-SNLI
licence: MIT; the SNLI sentences are CC BY-SA 4.0
citation: >-
  Camburu, Rocktäschel, Lukasiewicz and Blunsom (2018), "e-SNLI: Natural Language Inference with Natural Language
  Explanations", NeurIPS. Labelled and explained by crowd workers.
# Exports of the makers' files, in the layout of the Hugging Face loader.
data:
  dev:
    url: https://raw.githubusercontent.com/huypham1103/distilling-step-by-step/9823ffa0407a23012cff4235ced6fa13594dd51c/datasets/esnli/esnli_valid.json
    sha256: 4952f52d3dedfcafcdea691e4cde21a3db1e6dbed1f1622bb314c418cc27e6a6
    format: jsonl
  test:
    url: https://raw.githubusercontent.com/huypham1103/distilling-step-by-step/9823ffa0407a23012cff4235ced6fa13594dd51c/datasets/esnli/esnli_test.json
    sha256: 2307b4f6f6aea3940b2f1e12e792b86bad2b9fa73ef7032ffa41ce9a21976b9b
    format: jsonl
fields:
  text: premise
  text_pair: hypothesis
  label: label
  explanations: [explanation_1, explanation_2, explanation_3]
label_map: {0: entailment, 1: neutral, 2: contradiction}
labels: [entailment, neutral, contradiction]
splits:
  seed: 1  # the first with which whole groups add up to 2,000
  dev: {size: 0.1}
  train: {from: dev}
  test: {size: 2000}
probe: {learning_rate: 4e-3, epochs: 40}  # Dev stops each probe well before that.
judge:
  model: {name: sentence-transformers/all-MiniLM-L6-v2, revision: 1110a243fdf4706b3f48f1d95db1a4f5529b4d41}  # a small BERT
  training: {epochs: 1, learning_rate: 1e-4, max_length: 64}
