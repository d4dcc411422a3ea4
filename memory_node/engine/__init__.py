"""The working parts behind `Memory`: what keeps the store, its views and the models in step."""
