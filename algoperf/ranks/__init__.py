"""The processes that share a trial: where each stands, and the small messages between them."""
