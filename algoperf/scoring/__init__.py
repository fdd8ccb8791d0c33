"""From logs to scores, reports and convergence checks. Nothing here imports a framework."""
