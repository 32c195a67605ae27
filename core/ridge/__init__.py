"""One penalised fit for every kernel and family: minimise Σ w·loss(y, Kα + b) + (ridge/2)·αᵀKα."""
