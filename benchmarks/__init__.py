"""Times every route and command on generated shops, through the interfaces that users call."""
