title: Probes of DeBERTa-v3-xsmall NLI
description: >-
  Does another probe get more out of the states? These are the ablations of MacAvoy and Cheng (2023), each against the
  task's own probe on the last layer.
extends: deberta-xsmall-probe
method: {layers: last}
arms:
  plain: {}
  flattened: {method: {layers: [1-4, 5-8, 9-12, 1-8, all]}}
  convolution: {method: {layers: all, settings: {convolution: true}}}
  deep: {method: {settings: {lstm_layers: 2}}}
  wide: {method: {settings: {embedding_size: 1536}}}
  raw: {method: {settings: {normalise: false}}}
  top-2: {method: {settings: {sampling: top-k, top_k: 2}}}
  first-half: {method: {settings: {sampling: top-k-first-half}}}
  second-half: {method: {settings: {sampling: top-k-second-half}}}
