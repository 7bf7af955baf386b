title: SICK-NL
description: Does one Dutch sentence entail another, contradict it, or neither? The makers' own three splits, which share premises.
kind: classification
board: dutch
homepage: https://github.com/gijswijnholds/sick_nl
licence: MIT; the English SICK that it translates is CC BY-NC-SA 3.0
citation: >-
  Wijnholds and Moortgat (2021), "SICK-NL: A Dataset for Dutch Natural Language Inference", EACL. The labels are those
  that crowd workers gave the English pairs of Marelli et al. (2014), LREC.
data:
  train: &file
    url: https://raw.githubusercontent.com/gijswijnholds/sick_nl/2e8391ec8015abc5e9aa09e0e87d07e9bb6a6da6/data/tasks/sick_nl/SICK_NL.txt
    sha256: 7aaec7bfc5f5669923ea38e0afba240b9c0492dd76d359dce2fc5439d3ed4356
    format: tsv
    where: {SemEval_set: TRAIN}
  dev: {<<: *file, where: {SemEval_set: TRIAL}}
  test: {<<: *file, where: {SemEval_set: TEST}}
fields: {id: pair_ID, text: sentence_A, text_pair: sentence_B, label: entailment_label, group: sentence_A}
labels: [entailment, neutral, contradiction]
reported:
  - {model: Adapters on English BERT with CoThought (A3), value: 0.8161, source: Groeneweg (2024)}
  - {model: BERTje, value: 0.8394, source: Wijnholds and Moortgat (2021)}
  - {model: "BERTje, fully fine-tuned", value: 0.8519, source: "DUMB, de Vries et al. (2023)"}
  - {model: "mBERT, fully fine-tuned", value: 0.8427, source: "DUMB, de Vries et al. (2023)"}
  - {model: Tik-to-Tok large, value: 0.8955, source: "DUMB, de Vries et al. (2023)"}
