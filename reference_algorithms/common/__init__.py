"""Code that several of the algorithms use."""
