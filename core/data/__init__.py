"""Tables, and how their columns become a matrix."""
