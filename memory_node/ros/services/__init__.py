"""The node's services: how a request is accepted, where it runs, and what it does."""
