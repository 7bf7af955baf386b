title: Com2Sense
description: Is a sentence about everyday life true? Sentences come in pairs that differ in a few words.
kind: verification
board: reasoning
homepage: https://github.com/google/BIG-bench/tree/main/bigbench/benchmark_tasks/com2sense
licence: Apache-2.0
citation: >-
  Singh, Wen, Hou, Alipoormolabashi, Wu, Ma and Peng (2021), "COM2SENSE: A Commonsense Reasoning Benchmark with
  Complementary Sentences", Findings of ACL. Written by crowd workers; taken from BIG-bench (Srivastava et al. 2022).
data:
  all:
    url:
      - https://raw.githubusercontent.com/google/BIG-bench/092b196c1f8f14a54bbc62f24759d43bde46dd3b/bigbench/benchmark_tasks/com2sense/big-bench-data.json
      - https://raw.githubusercontent.com/ShenranTomWang/CoT/e308e0a7403c54645210f7b0f4c8145ac33a31eb/data/com2sense.json
    sha256: daee73c6bbfe3cbc8efe70a821223e037e53fe993a30fe647ae563ef6b0f84ea
    records: examples
fields:
  id: id
  hypothesis: sent
  label: label
  # The file's table of pairs lacks one entry; the default is that sentence's partner.
  group: "{{ [id, file.pair_id_lookup.get(id, '4f3b94df924d4fb')] | min }}"
slices: {domain: domain}
splits:
  dev: {from: all, size: 420}
  test: {from: all}
extra_metrics: [group_accuracy]
reported:
  - {model: GPT-2, value: 0.54, source: "Dona (2023), 180 test items"}
  - {model: GPT-2 on subtitles, value: 0.51, source: "Dona (2023), 180 test items"}
  - {model: GPT-2 on CHILDES, value: 0.49, source: "Dona (2023), 180 test items"}
  - {model: GPT-2 imagining, value: 0.53, source: "Dona (2023), 180 test items"}
  - {model: GPT-3, value: 0.46, source: "Dona (2023), 180 test items"}
  - {model: GPT-3 imagining, value: 0.46, source: "Dona (2023), 180 test items"}
