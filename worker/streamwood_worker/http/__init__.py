"""Answers over HTTP. Every module here needs the extra `serve`.

A slow caller keeps nobody else out. Headers may take 64 KiB, and sending a request or reading a reply 20 s. Past 256
MiB of those, or 4,096 connections, the one that has stalled for longest is dropped. An idle one stays for two hours, so
that the balancer is the one to close it.
"""
