"""Task `trajectory`: where each vehicle goes next (paper 3)."""
