"""What is known of a prediction's error."""
