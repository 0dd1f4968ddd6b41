"""The round as the coordinator sees it. It holds no key that decrypts, and never imports torch."""
