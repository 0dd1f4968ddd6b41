"""Task `mnist`: a small classifier of 28 by 28 images, quick enough to be attacked a thousand times."""
