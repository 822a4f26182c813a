"""The bundled graphs, as TOML files."""
