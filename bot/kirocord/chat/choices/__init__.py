"""Models, efforts and modes: what is on offer in a place, and who may pick what."""
