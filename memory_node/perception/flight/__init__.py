"""What an autopilot reports: flights, modes, failsafes and the gimbal."""
