"""Tables of labelled rows: reading other people's, and writing our own."""
