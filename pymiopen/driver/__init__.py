"""Running driver commands: one run, its verification, and the replay of logs."""
