"""Answers over HTTP. Every module here needs the extra `serve`."""
