"""What the data sets of labelled images share."""
