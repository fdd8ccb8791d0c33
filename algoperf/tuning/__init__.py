"""Search spaces, and the trials that one command runs."""
