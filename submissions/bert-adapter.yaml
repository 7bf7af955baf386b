extends: mbert-adapter
title: English BERT with an adapter
description: The model of Groeneweg (2024) with no Dutch corpus at all, only each task's own training items. It is the control for bert-adapter-cothought.
model: {name: google-bert/bert-base-uncased, revision: 86b5e0934494bd15c9632b12f734a8a67f723594}
