"""What leaves one memory for others: notifications, sync between robots, and exports."""
