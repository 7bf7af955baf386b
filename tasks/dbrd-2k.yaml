title: DBRD-2k
description: >-
  Is a Dutch book review positive or negative? 2,000 of DBRD's test reviews, split 1,200 / 200 / 600. With a sixteenth of
  the training data and other test items, its scores are not comparable with published DBRD scores.
kind: classification
board: dutch
homepage: https://github.com/benjaminvdb/DBRD
licence: CC BY-NC-SA 4.0
citation: >-
  Van der Burgh and Verberne (2019), "The merits of Universal Language Model Fine-tuning for Small Datasets - a case with
  Dutch book reviews", arXiv:1910.00896. Written and rated by readers on Hebban.nl.
# An export without the reviews' line breaks. The makers publish no file with these bytes.
data:
  all:
    url: https://raw.githubusercontent.com/blazejdolicki/multilingual-analysis/8ba74a8405054bef0b825b8fd208cc35e255b208/code/analysing_predictions/dutch/test.txt
    sha256: e74508d3d020a4977a2313c731b328f3ee7e1e2d6bf808018fc031a936a2c7ed
    format: tsv
    columns: [label, text]
    quoting: false
fields: {text: text, label: label}
label_map: {0: negative, 1: positive}
labels: [negative, positive]
splits:
  dev: {from: all, size: 200, balance: true}
  test: {from: all, size: 600, balance: true}
  train: {from: all}
