"""One trial: the submission, the clock, the loop, and what is written down."""
