title: SNLI
description: Does a hypothesis follow from a photo caption? Entailment against neutral and contradiction, balanced.
kind: verification
board: reasoning
homepage: https://nlp.stanford.edu/projects/snli/
licence: CC BY-SA 4.0
citation: >-
  Bowman, Angeli, Potts and Manning (2015), "A large annotated corpus for learning natural language inference", EMNLP.
  Written and labelled by crowd workers.
# An export of the pairs that have a gold label. The makers publish no file with these bytes.
data:
  dev:
    url: https://raw.githubusercontent.com/MJ-Jang/BECEL/90a590fce83f7c67990a1b6dea8c4d959aa1294d/data/snli/validation.tsv
    sha256: dc3cdacf1cef526dccd5ca58fb195b66f249c9b15dff0d46ff0d4d138e1e1e4d
  test:
    url: https://raw.githubusercontent.com/MJ-Jang/BECEL/90a590fce83f7c67990a1b6dea8c4d959aa1294d/data/snli/test.tsv
    sha256: d1b4f294ccf137f262b60ea4e889ee05f598487a223ff6b09a68fb675a3e49c6
fields: {premise: premise, hypothesis: hypothesis, label: label, group: premise}
label_map: {0: entailment, 1: neutral, 2: contradiction}
labels: [entailment, neutral, contradiction]
positive: [entailment]
splits:
  dev: {size: 420, balance: true}
  test: {size: 2000, balance: true}
reported:
  - {model: GPT-2, value: 0.55, source: "Dona (2023), 180 test items"}
  - {model: GPT-2 on subtitles, value: 0.50, source: "Dona (2023), 180 test items"}
  - {model: GPT-2 on CHILDES, value: 0.51, source: "Dona (2023), 180 test items"}
  - {model: GPT-2 imagining, value: 0.50, source: "Dona (2023), 180 test items"}
  - {model: GPT-3, value: 0.61, source: "Dona (2023), 180 test items"}
  - {model: GPT-3 imagining, value: 0.56, source: "Dona (2023), 180 test items"}
