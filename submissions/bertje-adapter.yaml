# This has not been run: BERTje could not be downloaded. mbert-adapter takes the same path.
extends: mbert-adapter
title: BERTje with an adapter
description: A bottleneck adapter and a new head, trained on each task while the Dutch BERT of de Vries et al. (2019) stays as it is.
model: {name: GroNLP/bert-base-dutch-cased}
