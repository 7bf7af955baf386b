title: Fantasy reasoning
description: Yes/no questions about short stories whose worlds break the rules of ours.
kind: verification
board: reasoning
homepage: https://github.com/google/BIG-bench/tree/main/bigbench/benchmark_tasks/fantasy_reasoning
licence: Apache-2.0
citation: >-
  Written and labelled by Bosscher, Buzan, Elbaghdadi, Giulianelli, Habacker, Hupkes and others, on premises from
  r/WritingPrompts, for BIG-bench (Srivastava et al. 2022, "Beyond the Imitation Game").
data:
  all:
    url:
      - https://raw.githubusercontent.com/google/BIG-bench/092b196c1f8f14a54bbc62f24759d43bde46dd3b/bigbench/benchmark_tasks/fantasy_reasoning/task.json
      - https://raw.githubusercontent.com/ShenranTomWang/CoT/e308e0a7403c54645210f7b0f4c8145ac33a31eb/data/fantasy_reasoning.json
    sha256: 7d1cc40ad1d90e254e141b9b81224e050d639e41f15e54b384273acfcec711a9
    records: examples
fields:
  premise: input
  hypothesis: "{{ 'the answer is yes.' }}"
  label: "{{ target_scores['Yes.'] }}"
  # Retellings of a story differ in their details, but not in how they open.
  group: "{{ input[:20] }}"
slices: {reasoning: comment}
splits:
  dev: {from: all, size: 0.3}
  test: {from: all}
reported:
  - {model: GPT-2, value: 0.31, source: "Dona (2023), 42 test items"}
  - {model: GPT-2 on subtitles, value: 0.56, source: "Dona (2023), 42 test items"}
  - {model: GPT-2 on CHILDES, value: 0.45, source: "Dona (2023), 42 test items"}
  - {model: GPT-2 imagining, value: 0.47, source: "Dona (2023), 42 test items"}
  - {model: GPT-3, value: 0.66, source: "Dona (2023), 42 test items"}
  - {model: GPT-3 imagining, value: 0.66, source: "Dona (2023), 42 test items"}
