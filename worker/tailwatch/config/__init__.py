"""Settings, as validated models. Free of I/O but for loading the YAML file."""
