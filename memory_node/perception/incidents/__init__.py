"""The frames, sensor data and audio from around a failure or a severe event."""
