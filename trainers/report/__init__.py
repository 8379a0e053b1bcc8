"""What a run or a command shows: a page that needs no network or script, and printed text."""
