"""Task `tabular`: paper 5's sigmoid network on a table of measurements."""
