title: BLiMP
description: >-
  Does the model find the grammatical sentence of a pair likelier? All 67 paradigms of 1,000 pairs. A tie is wrong, and
  seven pairs have two identical sentences.
kind: pairs
homepage: https://github.com/alexwarstadt/blimp
licence: CC BY 4.0
citation: >-
  Warstadt, Parrish, Liu, Mohananey, Peng, Wang and Bowman (2020), "BLiMP: The Benchmark of Linguistic Minimal Pairs
  for English", TACL. Generated from grammars that linguists wrote.
fields:
  id: "{{ UID }}-{{ pairID }}"
  group: "{{ UID }}-{{ pairID }}"
  good: sentence_good
  bad: sentence_bad
slices:
  phenomenon: "{{ linguistics_term | replace('s-selection', 'argument_structure') }}"  # as the paper counts them
  paradigm: UID
reported:
  - {model: "bert-base-cased, within-word masking", value: 0.847, source: Kauf and Ivanova (2023)}
  - {model: "roberta-base, within-word masking", value: 0.867, source: Kauf and Ivanova (2023)}
  - {model: GPT-2 large, value: 0.830, source: Warstadt et al. (2020)}
data:
  test:
    - &file
      url: https://raw.githubusercontent.com/alexwarstadt/blimp/3e56b06fcabca9b30822fc66435fca6b1aa40bb1/BLiMP.zip
      sha256: 172a1a714d72e72a89e8384dd531483f3d0f8a9aee3d33dccaf7992d8cecbb73
      member: data/adjunct_island.jsonl
    - {<<: *file, member: data/anaphor_gender_agreement.jsonl}
    - {<<: *file, member: data/anaphor_number_agreement.jsonl}
    - {<<: *file, member: data/animate_subject_passive.jsonl}
    - {<<: *file, member: data/animate_subject_trans.jsonl}
    - {<<: *file, member: data/causative.jsonl}
    - {<<: *file, member: data/complex_NP_island.jsonl}
    - {<<: *file, member: data/coordinate_structure_constraint_complex_left_branch.jsonl}
    - {<<: *file, member: data/coordinate_structure_constraint_object_extraction.jsonl}
    - {<<: *file, member: data/determiner_noun_agreement_1.jsonl}
    - {<<: *file, member: data/determiner_noun_agreement_2.jsonl}
    - {<<: *file, member: data/determiner_noun_agreement_irregular_1.jsonl}
    - {<<: *file, member: data/determiner_noun_agreement_irregular_2.jsonl}
    - {<<: *file, member: data/determiner_noun_agreement_with_adj_2.jsonl}
    - {<<: *file, member: data/determiner_noun_agreement_with_adj_irregular_1.jsonl}
    - {<<: *file, member: data/determiner_noun_agreement_with_adj_irregular_2.jsonl}
    - {<<: *file, member: data/determiner_noun_agreement_with_adjective_1.jsonl}
    - {<<: *file, member: data/distractor_agreement_relational_noun.jsonl}
    - {<<: *file, member: data/distractor_agreement_relative_clause.jsonl}
    - {<<: *file, member: data/drop_argument.jsonl}
    - {<<: *file, member: data/ellipsis_n_bar_1.jsonl}
    - {<<: *file, member: data/ellipsis_n_bar_2.jsonl}
    - {<<: *file, member: data/existential_there_object_raising.jsonl}
    - {<<: *file, member: data/existential_there_quantifiers_1.jsonl}
    - {<<: *file, member: data/existential_there_quantifiers_2.jsonl}
    - {<<: *file, member: data/existential_there_subject_raising.jsonl}
    - {<<: *file, member: data/expletive_it_object_raising.jsonl}
    - {<<: *file, member: data/inchoative.jsonl}
    - {<<: *file, member: data/intransitive.jsonl}
    - {<<: *file, member: data/irregular_past_participle_adjectives.jsonl}
    - {<<: *file, member: data/irregular_past_participle_verbs.jsonl}
    - {<<: *file, member: data/irregular_plural_subject_verb_agreement_1.jsonl}
    - {<<: *file, member: data/irregular_plural_subject_verb_agreement_2.jsonl}
    - {<<: *file, member: data/left_branch_island_echo_question.jsonl}
    - {<<: *file, member: data/left_branch_island_simple_question.jsonl}
    - {<<: *file, member: data/matrix_question_npi_licensor_present.jsonl}
    - {<<: *file, member: data/npi_present_1.jsonl}
    - {<<: *file, member: data/npi_present_2.jsonl}
    - {<<: *file, member: data/only_npi_licensor_present.jsonl}
    - {<<: *file, member: data/only_npi_scope.jsonl}
    - {<<: *file, member: data/passive_1.jsonl}
    - {<<: *file, member: data/passive_2.jsonl}
    - {<<: *file, member: data/principle_A_c_command.jsonl}
    - {<<: *file, member: data/principle_A_case_1.jsonl}
    - {<<: *file, member: data/principle_A_case_2.jsonl}
    - {<<: *file, member: data/principle_A_domain_1.jsonl}
    - {<<: *file, member: data/principle_A_domain_2.jsonl}
    - {<<: *file, member: data/principle_A_domain_3.jsonl}
    - {<<: *file, member: data/principle_A_reconstruction.jsonl}
    - {<<: *file, member: data/regular_plural_subject_verb_agreement_1.jsonl}
    - {<<: *file, member: data/regular_plural_subject_verb_agreement_2.jsonl}
    - {<<: *file, member: data/sentential_negation_npi_licensor_present.jsonl}
    - {<<: *file, member: data/sentential_negation_npi_scope.jsonl}
    - {<<: *file, member: data/sentential_subject_island.jsonl}
    - {<<: *file, member: data/superlative_quantifiers_1.jsonl}
    - {<<: *file, member: data/superlative_quantifiers_2.jsonl}
    - {<<: *file, member: data/tough_vs_raising_1.jsonl}
    - {<<: *file, member: data/tough_vs_raising_2.jsonl}
    - {<<: *file, member: data/transitive.jsonl}
    - {<<: *file, member: data/wh_island.jsonl}
    - {<<: *file, member: data/wh_questions_object_gap.jsonl}
    - {<<: *file, member: data/wh_questions_subject_gap.jsonl}
    - {<<: *file, member: data/wh_questions_subject_gap_long_distance.jsonl}
    - {<<: *file, member: data/wh_vs_that_no_gap.jsonl}
    - {<<: *file, member: data/wh_vs_that_no_gap_long_distance.jsonl}
    - {<<: *file, member: data/wh_vs_that_with_gap.jsonl}
    - {<<: *file, member: data/wh_vs_that_with_gap_long_distance.jsonl}
