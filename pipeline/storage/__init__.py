"""What is kept on disk: safe writes and run folders."""
