"""What is kept on disk: safe writes, the cache and run folders."""
