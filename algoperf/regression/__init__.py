"""Whether an algorithm still trains as it did: its loss curves, and its steps to target."""
