"""The ways in which people store a data set, and what their readers share."""
