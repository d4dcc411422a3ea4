"""The engine's indexes in RAM, and the search over them. Only `engine` may import this."""
