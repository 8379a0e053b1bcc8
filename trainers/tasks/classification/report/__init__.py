"""A classifier's report."""
