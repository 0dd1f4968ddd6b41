"""Task `vision`: inspecting equipment from images (paper 2)."""
