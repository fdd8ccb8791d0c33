"""One HTML page from a leaderboard, with its figures as PDF and its tables as LaTeX and CSV."""
