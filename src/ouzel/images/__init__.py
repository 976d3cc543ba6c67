"""Images, from what a message gives to pixels. Pillow is imported only once one is opened."""
