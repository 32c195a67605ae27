"""What a model learned: average slopes and contrasts, their errors, and each feature's importance."""
