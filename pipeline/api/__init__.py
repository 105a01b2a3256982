"""The public functions, one for each command. `**options` are the names in `Settings`."""
