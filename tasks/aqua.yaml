title: AQuA-RAT rationales
description: >-
  Can a probe write, from a frozen model's states, the worked solution of an algebra problem? It learns from the part
  of AQuA-RAT that is in the FLAN collection, so Flan-T5 was itself trained on the probe's training items. The closing
  words that give the answer away are removed, and there is no judge.
kind: explanation
homepage: https://github.com/google-deepmind/AQuA
licence: Apache-2.0
citation: >-
  Ling, Yogatama, Dyer and Blunsom (2017), "Program Induction by Rationale Generation: Learning to Solve and Explain
  Algebraic Word Problems", ACL. Written by crowd workers. The training subset is from Chung et al. (2022).
data:
  train:
    url: https://raw.githubusercontent.com/google-research/FLAN/e9e4ec6e2701182c7a91af176f705310da541277/flan/v2/cot_data/aqua_train.tsv
    sha256: 2e43bd7900e739a78d7b7b7444e19bae4259399327eb76b78a30f4e4fb7dfdda
    columns: [problem, answer, solution]
    quoting: false
    fields:  # this file writes a line break as \n
      text: '{{ problem.rpartition("\\nOptions:\\n")[0] | replace("\\n", "\n") }}'
      text_pair: '{{ problem.rpartition("\\nOptions:\\n")[2] | replace("\\n", " ") }}'
      label: "{{ answer.strip('()') }}"
      explanations: '{{ solution | replace("\\n", "\n") }}'
  dev:
    url: https://raw.githubusercontent.com/google-deepmind/AQuA/26b64ed1f22208c6742f47df547dfd65088ec30d/dev.json
    sha256: 4a52301d8a49ae0b286f8e697f9c5da1b109b247b825b47b4c6de34312dceec5
    format: jsonl
  test:
    url: https://raw.githubusercontent.com/google-deepmind/AQuA/26b64ed1f22208c6742f47df547dfd65088ec30d/test.json
    sha256: de41581881ef95c5588c44ddc701c77fd480839241dd422a0d181262af24520c
    format: jsonl
fields:
  text: question
  text_pair: >-
    (A) {{ options[0][2:] | trim }} (B) {{ options[1][2:] | trim }} (C) {{ options[2][2:] | trim }}
    (D) {{ options[3][2:] | trim }} (E) {{ options[4][2:] | trim }}
  label: correct
  explanations: rationale
labels: [A, B, C, D, E]
hide_answers: true
splits:
  train: {disjoint: true}
probe: {epochs: 12}
reported:
  - {model: Flan-T5, metric: bleu2, value: 0.03, source: MacAvoy and Cheng (2023)}
