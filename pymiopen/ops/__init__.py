"""What each operation means: its commands, data and right answer. Nothing here needs a device."""
