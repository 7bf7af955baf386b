"""lm-eval's tasks in harness, and harness's engine in lm-eval."""
