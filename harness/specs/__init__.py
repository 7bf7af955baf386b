"""What all YAML files share: strict keys, paths, sources and templates."""
