"""Tables in; an archive, and the panel that an origin sees, out."""
