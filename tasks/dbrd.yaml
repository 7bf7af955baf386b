# The checksum is the one that Hugging Face's datasets quotes. The reader has been run on a sample in this layout.
title: DBRD (not yet run)
description: Is a Dutch book review positive (4 or 5 stars) or negative (1 or 2)? The makers' splits, with 10% of train held out.
kind: classification
homepage: https://github.com/benjaminvdb/DBRD
licence: CC BY-NC-SA 4.0
citation: >-
  Van der Burgh and Verberne (2019), "The merits of Universal Language Model Fine-tuning for Small Datasets - a case with
  Dutch book reviews", arXiv:1910.00896. Written and rated by readers on Hebban.nl.
data:
  train: &archive
    url: https://github.com/benjaminvdb/DBRD/releases/download/v3.0/DBRD_v3.tgz
    sha256: 2d7eed5a2c56b19fec22f1656722b6036569aa542d362e576bd761eb91e1e76a
    format: files
    member: DBRD/train/*/*.txt
  test: {<<: *archive, member: DBRD/test/*/*.txt}
fields: {id: "{{ name.split('_')[0] }}", text: text, label: folder}  # a name is ID_STARS
label_map: {pos: positive, neg: negative}
labels: [negative, positive]
splits:
  dev: {from: train, size: 0.1}
reported:
  - {model: Adapters on English BERT with CoThought (A3), value: 0.8125, source: Groeneweg (2024)}
  - {model: BERTje, value: 0.930, source: as quoted by Groeneweg (2024)}
  - {model: "BERTje, fully fine-tuned", value: 0.9327, source: "DUMB, de Vries et al. (2023)"}
  - {model: "mBERT, fully fine-tuned", value: 0.9047, source: "DUMB, de Vries et al. (2023)"}
  - {model: Tik-to-Tok large, value: 0.9532, source: "DUMB, de Vries et al. (2023)"}
