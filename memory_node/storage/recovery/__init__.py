"""Finding damage, reading past it, repair and backup."""
