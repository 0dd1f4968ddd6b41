"""What a ledger says about its run: the summary, the rounds and the page."""
