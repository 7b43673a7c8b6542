"""What a computation runs on and within: threads, workers, devices, memory and global state."""
