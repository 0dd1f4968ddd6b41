"""The demo: its configuration and five real load profiles. NOTICE.md gives their source and licence."""
