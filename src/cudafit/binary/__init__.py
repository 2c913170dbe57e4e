"""Readers of file formats. They parse; they neither search nor judge."""
