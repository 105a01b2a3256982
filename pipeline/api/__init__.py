"""The public functions, one for each command. They share `options` and `inputs`, and none imports another."""
