extends: a1
title: CoThought C
description: As A1, but with the stories that Dutch children told for ChiSCor in place of BabyLM's children's stories.
parts:
  - {corpus: babylm-other, translate: true}
  - {corpus: chiscor}
