"""What a process stands on: its settings, its data folder, its Redis and its log."""
