title: Wikipedia
description: >-
  How many bits does the model need for each byte of natural English? XQuAD's 240 paragraphs, from 48 articles. A model
  that was trained on Wikipedia may have seen them.
kind: text
board: prediction
homepage: https://github.com/google-deepmind/xquad
licence: CC BY-SA 4.0
citation: >-
  Artetxe, Ruder and Yogatama (2020), "On the Cross-lingual Transferability of Monolingual Representations", ACL; a part
  of SQuAD, by Rajpurkar et al. (2016). Wikipedia's editors wrote the paragraphs, and crowd workers the questions.
data:
  test:
    url: https://raw.githubusercontent.com/google-deepmind/xquad/7d30520c717524000f0d9d2f9c10a069acd9d285/xquad.en.json
    sha256: e4c57d1c9143aaa1c5d265ba5987a65f4e69528d2a98f29d6e75019b10344f29
    records: data
expand: paragraphs
fields:
  id: "{{ title }}-{{ position }}"
  group: title
  text: "{{ value.context }}"
