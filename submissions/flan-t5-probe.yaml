title: Flan-T5-small, probed
description: Five layers of its encoder are probed. It was itself trained on the probe's training items.
model: {name: google/flan-t5-small, revision: 0fc9ddf78a1e988dac52e2dac162b0ede4fd74ab, trained_on: [aqua]}
method: {name: probe, layers: [0, 2, 4, 6, 8]}
tasks: [aqua]
