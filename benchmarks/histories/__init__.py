"""Generated histories, and model-written questions whose answers the generator knows."""
