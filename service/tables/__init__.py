"""Tables as they arrive and leave: JSON and files."""
