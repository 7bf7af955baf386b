title: BLiMP, through lm-eval
description: >-
  Does the model prefer the grammatical sentence of a pair? These are lm-eval's 67 sets of 1,000 pairs, of which 3% are
  held out for choosing a checkpoint. It is the example of its kind, and has not been run on its real data; `blimp` has
  the same pairs and needs no hub.
kind: lm-eval
task: blimp
homepage: https://github.com/alexwarstadt/blimp
licence: CC BY 4.0
citation: >-
  Warstadt, Parrish, Liu, Mohananey, Peng, Wang and Bowman (2020), "BLiMP: The Benchmark of Linguistic Minimal Pairs
  for English", TACL. Generated from grammars that linguists wrote.
splits:
  dev: {from: test, size: 0.03}
