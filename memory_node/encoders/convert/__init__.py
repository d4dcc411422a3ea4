"""Downloading and converting the built-in models. No other code of the package goes online."""
