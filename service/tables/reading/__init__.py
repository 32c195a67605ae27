"""The readers behind `files.read_file`."""
