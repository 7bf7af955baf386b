title: COPA-NL
description: >-
  Which of two Dutch sentences is the cause, or the effect? Each continues the premise after "want" or "dus", which keep
  the word order of a main clause.
kind: choice
language: nl
homepage: https://github.com/wietsedv/NLP-NL
licence: BSD-2-Clause
citation: >-
  De Vries, Wieling and Nissim (2023), "DUMB: A Benchmark for Smart Evaluation of Dutch Models", EMNLP. The COPA of
  Roemmele, Bejan and Gordon (2011), machine-translated and corrected by hand.
data:
  train:
    url: https://raw.githubusercontent.com/wietsedv/NLP-NL/69ead98f8bb0eb07c883786d6ba681e67c72a15c/COPA-NL/train.jsonl
    sha256: 779fc9a839d239e115660ee3dd0ee4267a14256066d6e72f743a83d3be0edb1e
  dev:
    url: https://raw.githubusercontent.com/wietsedv/NLP-NL/69ead98f8bb0eb07c883786d6ba681e67c72a15c/COPA-NL/dev.jsonl
    sha256: 826d6e9a25fdd361559707a9d1c389f1fd5e2c0fe61dca116e59b097e4db957a
  test:
    url: https://raw.githubusercontent.com/wietsedv/NLP-NL/69ead98f8bb0eb07c883786d6ba681e67c72a15c/COPA-NL/test.jsonl
    sha256: 21d13e4c54d3ad55fd58475d9110393e47faffc6547d78e6c5bd7af5afed28f2
fields:
  id: id
  group: premise
  context: "{{ premise.strip().rstrip('.') }}, {{ 'want' if question == 'cause' else 'dus' }}"
  choices:
    - "{{ choice1[0] | lower }}{{ choice1[1:] }}"
    - "{{ choice2[0] | lower }}{{ choice2[1:] }}"
  label: label
label_is: index
slices: {question: question}
