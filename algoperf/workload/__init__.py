"""Workloads as values, and the one class that submissions see them through."""
