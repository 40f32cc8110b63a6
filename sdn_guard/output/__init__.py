"""What the program writes: files, text for people, and the log."""
