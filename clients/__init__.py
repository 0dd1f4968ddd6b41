"""The round as a site sees it."""
