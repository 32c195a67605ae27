"""Pictures of models. Everything here but `options` imports matplotlib, so the routes import it on first use."""
