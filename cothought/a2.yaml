extends: a1
title: CoThought A2
description: An eighth of A1's groups of lines. Their replies are shared with A1 through the cache.
share: 0.125
