"""One file a stage, with its keys, its data and its objective. None imports torch until it trains."""
