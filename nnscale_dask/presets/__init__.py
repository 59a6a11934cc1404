"""Ready-made study specs, as TOML files."""
