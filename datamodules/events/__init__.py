"""Files to events: the readers, the video converter and the prepared store. No torch."""
