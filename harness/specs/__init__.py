"""The YAML files that people write: tasks, submissions and corpora."""
