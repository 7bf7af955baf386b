title: SNLI, three labels
description: Does a photo caption entail a hypothesis, contradict it, or neither? The whole test set, and 18,000 of the 550,000 training pairs.
kind: classification
homepage: https://nlp.stanford.edu/projects/snli/
licence: CC BY-SA 4.0
citation: >-
  Bowman, Angeli, Potts and Manning (2015), "A large annotated corpus for learning natural language inference", EMNLP.
  Written and labelled by crowd workers.
# Exports of the pairs that have a gold label. The makers publish no file with these bytes.
data:
  train:
    url: https://raw.githubusercontent.com/academic-repository/cat/7248e705e6cf5c7022879ca167e8534ba9e76062/data/snli/train.csv
    sha256: f1bca476f3011e031e634862b2a42294a1e5bcd6187daae82b1187f529d60613
    format: tsv
    columns: [label, label_again, premise, hypothesis]
  dev:
    url: https://raw.githubusercontent.com/MJ-Jang/BECEL/90a590fce83f7c67990a1b6dea8c4d959aa1294d/data/snli/validation.tsv
    sha256: dc3cdacf1cef526dccd5ca58fb195b66f249c9b15dff0d46ff0d4d138e1e1e4d
  test:
    url: https://raw.githubusercontent.com/MJ-Jang/BECEL/90a590fce83f7c67990a1b6dea8c4d959aa1294d/data/snli/test.tsv
    sha256: d1b4f294ccf137f262b60ea4e889ee05f598487a223ff6b09a68fb675a3e49c6
fields: {text: premise, text_pair: hypothesis, label: label, group: premise}
label_map: {0: entailment, 1: neutral, 2: contradiction, 3: entailment}  # train writes entailment as 3
labels: [entailment, neutral, contradiction]
splits:
  dev: {size: 1500, balance: true}
