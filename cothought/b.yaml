extends: a1
title: CoThought B
description: As A1, but with only as many examples from children's stories as ChiSCor gives. It is the control for C.
parts:
  - {corpus: babylm-other, translate: true}
  - {corpus: babylm-stories, translate: true, as_many_as: {corpus: chiscor}}
