"""The bundled plugins. They use only what any other plugin can use."""
